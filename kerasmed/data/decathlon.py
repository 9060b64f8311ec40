"""The dataset.json of the Medical Segmentation Decathlon and of nnU-Net."""

from dataclasses import dataclass
from pathlib import Path

from kerasmed.errors import InputError, naming
from kerasmed.files import read_json

FILE_NAME = "dataset.json"


@dataclass(frozen=True)
class Description:
    names: dict[int, str]  # of the label values
    modalities: list[str]  # of the channels, as typed
    training: list[tuple[Path, Path]]  # images and masks; nnU-Net 2 lists none, and pairs its folders by name


def read_description(path: Path) -> Description:
    with naming(path):
        content = read_json(path)
        labels = content.get("labels", {})
        if "ignore" in labels:
            raise InputError(f'{path}: partly labelled images (the label "ignore") are not supported.')
        # The Decathlon maps values to names. nnU-Net 2 maps names to values, or to regions, which name no one value.
        pairs = [pair if str(pair[0]).isdecimal() else pair[::-1] for pair in labels.items()]
        channels = content.get("channel_names") or content.get("modality", {})
        return Description(
            names={int(value): str(name) for value, name in pairs if not isinstance(value, list)},
            modalities=[str(channels[key]) for key in sorted(channels, key=int)],
            training=[(path.parent / row["image"], path.parent / row["label"]) for row in content.get("training", [])],
        )
