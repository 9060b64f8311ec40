"""Telling PET from MRI by the voxels alone, since a NIfTI header does not say."""

from typing import Any

_LAG = 3
# Measured on real and simulated scans: PET's fine detail is at most 0.24 unless it is noise, whose
# kurtosis stays near 3; MRI's is at least 0.26, with a kurtosis of 4.8 or more, and mostly over 5.7.
_MOST_DETAIL = 0.25
_MOST_KURTOSIS = 5.5


def is_too_sharp_for_pet(volumes: Any, xp: Any, *, kurtosis: float = _MOST_KURTOSIS) -> Any:
    """Whether the middle of each brain has fine edges. Takes a batch on the 2 mm MNI grid, with values near 1.

    `xp` is `numpy` or `keras.ops`, so that the preparation and the exported graph share this test.
    Lower `kurtosis` to give MRI, not PET, the benefit of the doubt.
    """
    core = volumes[:, 14:66, 18:78, 28:62]

    def curvature(lag: int) -> Any:
        inner, before, after = (slice(_LAG + shift, shift - _LAG or None) for shift in (0, -lag, lag))
        around = core[:, before, inner, inner] + core[:, after, inner, inner]
        around = around + core[:, inner, before, inner] + core[:, inner, after, inner]
        return xp.square(around - 4 * core[:, inner, inner, inner])

    fine = curvature(1)
    power, coarse_power, fourth = (xp.mean(each, axis=(1, 2, 3)) for each in (fine, curvature(_LAG), xp.square(fine)))
    return xp.logical_and(power > _MOST_DETAIL**2 * coarse_power, fourth > kurtosis * xp.square(power))
