"""The level of a brain's white matter, found so that a large lesion does not move it."""

from typing import Any

_BANDWIDTHS = (0.4, 0.2, 0.2, 0.12, 0.12, 0.08, 0.08, 0.08, 0.08, 0.08)  # as shares of the level


def typical_level(values: Any, weights: Any, xp: Any) -> Any:
    """The commonest of positive (batch, voxels, channels) values, as (batch, 1, channels), or 0 if there is none.

    It is the peak that a narrowing mean shift reaches. A mean or a percentile follows a lesion; a peak ignores it.
    `xp` is `numpy` or `keras.ops`, so that the preparation and the exported graph share this.
    """

    def mean(shares: Any) -> Any:
        return xp.sum(shares / xp.maximum(xp.sum(shares, axis=1, keepdims=True), 1e-30) * values, axis=1, keepdims=True)

    weights = xp.where(values > 0, weights, 0.0)
    level = mean(weights)
    for bandwidth in _BANDWIDTHS:
        level = mean(weights * xp.exp(-xp.square((values / xp.maximum(level, 1e-30) - 1) / bandwidth) / 2))
    return level
