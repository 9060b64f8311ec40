"""The settings of `kerasmed quantify`, `kerasmed predict` and `kerasmed evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kerasmed.data.columns import Columns
from kerasmed.errors import InputError
from kerasmed.setting_types import conform, conforming
from kerasmed.training.settings import LOCAL, Settings


@dataclass(frozen=True, kw_only=True)
class QuantifySettings:
    out: Path = Path("predictions")
    """The folder for predictions.csv and any masks, maps and pages."""
    table_only: bool = False
    """PET and depression: write no page, image or score over time for each case."""
    dicom: bool = False
    """PET, segmentation and lesions: also write the results as DICOM, for a PACS to file under each scan's study."""
    tracer: Literal["florbetaben", "florbetapir", "flutemetamol", "pib", "nav4694"] | None = None
    """PET: the tracer, where the headers do not name it."""
    centiloid_masks: Path | None = None
    """PET: the folder of the standard Centiloid masks, to measure in them and not in our calibrated regions."""
    regions: Path | None = None
    """PET: a mask or an atlas in MNI space, or a folder of them, to measure in as well."""
    visits: Path | None = None
    """PET: a table of each scan's patient and date, to follow patients whose files do not record them."""
    columns: Columns = field(default_factory=Columns)
    """A table's column names, where they are not found unaided."""
    encoding: str = "utf-8"
    """A table's text encoding, such as cp949."""

    def __post_init__(self) -> None:
        conform(self)


@dataclass(frozen=True, kw_only=True)
class PredictSettings(QuantifySettings):
    server: str | None = None
    """Call TF Serving, at http://HOST:8501 or grpc://HOST:8500. MODEL is then the model's name there."""
    timeout: float = 120
    """Seconds to wait for the server."""
    flips: bool = False
    """Segmentation: average over mirror images, if the model was trained on them."""
    largest_component: Literal["auto", "on", "off"] = "auto"
    """Segmentation: keep only each class's largest part. With auto, as in training."""
    age: float | None = None
    """Brain age: the true age of the one scan, to report the delta."""
    ages: Path | None = None
    """Brain age: a table of true ages. The scans that it lists are predicted, with their deltas."""
    fps: float | None = None
    """Depression: the frame rate of recordings whose timestamps are not credible."""
    face_id: int | None = None
    """Depression: the face to use where a file holds several."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.timeout < float("inf"):
            raise InputError(f"--timeout must be above 0, not {self.timeout}.")
        if self.age is not None and self.ages:
            raise InputError("--age cannot go with --ages, whose table gives each scan's age.")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(PredictSettings):
    data: Path
    """The new cohort's folder."""
    labels: Path | None = None
    """Its table."""
    masks: Path | None = None
    """Its folder of masks, where the task takes one."""
    one_image_per_patient: bool = False
    """Segmentation and lesions: state that each image is of another person, where names leave this open."""
    unmasked_are_healthy: bool = False
    """Lesions: state that the scans with no mask are healthy, where most scans have one."""
    simulated: bool = False
    """Say in every output that --data is simulated."""
    out: Path = Path("evaluation")
    """The folder for the report, metrics.json and predictions.csv."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dicom:
            raise InputError("--dicom writes each scan's results for a PACS. Use it with `kerasmed predict`.")

    def for_reading(self, kind: type[Settings], trained_with: Mapping[str, Any]) -> dict[str, Any]:
        """The task's settings, to read this cohort as the model's own was read.

        An earlier version may have recorded settings that are gone, or were mistyped. Those are left out.
        """
        kept = conforming(kind, {key: value for key, value in trained_with.items() if not str(value).startswith(LOCAL)})
        # These are facts of each cohort, though not every task has them all.
        facts = ("data", "labels", "columns", "encoding", "simulated", "one_image_per_patient", "unmasked_are_healthy")
        own = conforming(kind, {key: getattr(self, key) for key in facts})
        return kept | own | {"patients": None, "shuffle_labels": False} | ({"masks": self.masks} if self.masks else {})
