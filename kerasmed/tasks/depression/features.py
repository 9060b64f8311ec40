"""Summary statistics of behaviour, for the regression. They are Keras operations, so that the export shares them."""

import math
from typing import NamedTuple

import numpy as np
from keras import KerasTensor, ops

from kerasmed.data.cues import Channels

KINDS = ("level", "spread", "tempo", "bursts")
_SEAT = ("pose_Tx", "pose_Ty", "pose_Tz")
_STILL = 1e-4  # of the training people's variance; it keeps the logarithms of a still channel finite


class Feature(NamedTuple):
    cue: str
    kind: str


def window_features(windows: KerasTensor, levels: KerasTensor) -> KerasTensor:
    """From one cue's standardised (windows, frames, channels), and the `levels` of each window's recording."""
    centred = windows - ops.mean(windows, axis=1, keepdims=True)
    variance = _power(centred) + _STILL

    # The spectrum in octaves, by Haar's wavelet. The first is the size of a frame's change, over the spread.
    tempo = []
    smooth = centred
    for octave in range(_octaves(windows.shape[1])):
        earlier, later = smooth[:, : -(2**octave)], smooth[:, 2**octave :]
        tempo.append(ops.log(_power(later - earlier) / variance + _STILL))
        smooth = (earlier + later) / 2

    bursts = [_log_kurtosis(centred), _log_kurtosis(windows[:, 1:] - windows[:, :-1])]
    return ops.concatenate([levels, ops.log(variance), *tempo, *bursts], axis=1)


def describe(channels: Channels, frames: int) -> list[Feature | None]:
    """What each of all cues' `window_features` is. The seat is no behaviour, and may tell of the site: it gets None."""
    features: list[Feature | None] = []
    for cue, names in channels.items():
        features += [None if name in _SEAT else Feature(cue, "level") for name in names]
        for kind in np.repeat(KINDS[1:], [1, _octaves(frames), 2]).tolist():
            features += [Feature(cue, kind)] * len(names)
    return features


def _octaves(frames: int) -> int:
    """The slowest still fits a window four times."""
    return int(math.log2(frames)) - 2


def _power(values: KerasTensor) -> KerasTensor:
    return ops.mean(ops.square(values), axis=1)


def _log_kurtosis(values: KerasTensor) -> KerasTensor:
    squares = ops.square(values) + _STILL
    return ops.log(_power(squares) / ops.square(ops.mean(squares, axis=1)))
