"""SFCN's starting weights, from an exported model or the authors' checkpoint, moved to this cohort's bins."""

from pathlib import Path

import keras
import numpy as np

from kerasmed.errors import InputError
from kerasmed.models import sfcn
from kerasmed.models.sfcn_checkpoint import PUBLISHED_BINS, read_checkpoint
from kerasmed.serving import layout


def start_from(file: Path, networks: dict[str, keras.Model], inputs: dict[str, str], bins: np.ndarray) -> None:
    """Set each named network from the earlier one of its name or, failing that, of its input."""
    if file.suffix == ".keras":
        details = layout.read_card(file.parent).details
        try:
            model = keras.models.load_model(file)
        except (ValueError, OSError) as error:
            raise InputError(f"{file}: cannot be read. Copy or export it again.") from error
        by_input = {stack: name for name, stack in details["networks"].items()}
        names = {name: name if name in details["networks"] else by_input[stack] for name, stack in inputs.items()}
        earlier = {name: sfcn.get_weights(model.get_layer(names[name])) for name in networks}
        old_bins = np.array(details["bins"])
    else:
        earlier, old_bins = dict.fromkeys(networks, read_checkpoint(file)), PUBLISHED_BINS
    nearest = np.abs(bins[:, None] - old_bins).argmin(axis=1)
    for name, network in networks.items():
        *blocks, kernel, bias = earlier[name]
        same_target = (len(bins) == 2) == (len(bias) == 2) and len(bias) == len(old_bins)
        head = [kernel[:, nearest], bias[nearest]] if same_target else network.get_weights()[-2:]
        sfcn.set_weights(network, [*blocks, *head])
