"""Reading the PyTorch checkpoint that SFCN's authors published. Only this needs PyTorch."""

from pathlib import Path

import numpy as np

from kerasmed.errors import InputError
from kerasmed.models.sfcn import PAPER_WIDTHS

PUBLISHED_BINS = np.arange(42, 82) + 0.5
_BLOCK = ("0.weight", "0.bias", "1.weight", "1.bias", "1.running_mean", "1.running_var")


def read_checkpoint(path: Path) -> list[np.ndarray]:
    """The weights as `sfcn.set_weights` takes them. Tensors alone are loaded, so no code in the file can run."""
    try:
        import torch
    except ImportError:
        raise InputError(f"Reading {path} needs PyTorch: pip install torch.") from None
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        state = {key.removeprefix("module."): values.float().numpy() for key, values in saved.items()}
    except Exception as error:
        raise InputError(f"{path}: not a PyTorch file that holds only a network's tensors.") from error
    keys = [f"feature_extractor.conv_{block}.{part}" for block in range(len(PAPER_WIDTHS)) for part in _BLOCK]
    keys += ["classifier.conv_6.weight", "classifier.conv_6.bias"]
    if missing := [key for key in keys if key not in state]:
        raise InputError(f"{path}: not an SFCN checkpoint; it lacks {missing[0]}.")
    *blocks, kernel, bias = (
        np.transpose(state[key], (2, 3, 4, 1, 0) if state[key].ndim == 5 else None) for key in keys
    )
    return [*blocks, kernel[0, 0, 0], bias]


def mirrored(weights: list[np.ndarray]) -> list[np.ndarray]:
    """The same network for volumes whose first axis runs the other way. The authors' inputs are LAS, and ours RAS.

    It is exact where every pooling halves an even side, as it does at 160 voxels.
    """
    return [values[::-1] if values.ndim == 5 else values for values in weights]
