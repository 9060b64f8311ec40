"""Estimating the little of a registered PET scan that lay outside the scanner's field of view."""

from functools import cache

import numpy as np

from kerasmed.imaging import regions, template

_BLUR = 11  # mm, FWHM
_NEARBY = 24
_EVERY = 4  # of the measured voxels, which are enough for four numbers


def filled(uptake: np.ndarray) -> np.ndarray:
    """The scan with each NaN replaced by what its tissues suggest, at the level of the nearest measured voxels."""
    is_missing = np.isnan(uptake)
    result = np.nan_to_num(uptake)
    cerebellum = regions.territories()["cerebellum"]
    for part in (cerebellum, ~cerebellum):  # amyloid spares the cerebellum, so the rest says little of it
        if (is_missing & part & template.brain()).any():
            expected = _expected(result, ~is_missing & part & template.brain())
            result = np.where(is_missing & part, expected, result)
    return result


def _expected(uptake: np.ndarray, known: np.ndarray) -> np.ndarray:
    mix = np.linalg.lstsq(_maps()[:, known][:, ::_EVERY].T, uptake[known][::_EVERY])[0]
    expected = np.tensordot(mix, _maps(), 1)
    expected = expected.clip(0.1 * expected[known].mean())
    nearby, nearby_expected = template.blurred(np.array([uptake, expected]) * known, _NEARBY)
    floor = 1e-3 * expected[known].mean()  # far from any measurement, the mix stands as it is
    return expected * (nearby + floor) / (nearby_expected + floor)


@cache
def _maps() -> np.ndarray:
    maps = [np.ones(template.brain().shape), template.tissue("gm"), template.tissue("wm"), regions.skull_base()]
    return template.blurred(np.array(maps), _BLUR)
