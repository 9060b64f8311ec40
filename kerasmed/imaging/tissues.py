"""Fluid, grey matter and white matter, from a scan of any contrast and the template's priors."""

from functools import cache

import numpy as np

from kerasmed.imaging import template

TISSUES = ("fluid", "grey", "white")
_MOST_SAMPLES = 30_000
_LEAST_PRIOR = 0.04  # so that the scan can overrule the template
_ROUNDS = 4
# Thin sulci darken the cortex beside them; at its full prior, fluid would claim that cortex.
_PRIOR_WEIGHTS = np.array([[0.25], [1], [1]], np.float32)


@cache
def template_tissues(spacing: float = 2.0) -> np.ndarray:
    """The template's share of each of `TISSUES`, as (3, x, y, z). They sum to 1 in the brain, and 0 outside it."""
    grey, white = template.tissue("gm", spacing), template.tissue("wm", spacing)
    maps = np.array([(1 - grey - white).clip(0), grey, white])
    return maps / maps.sum(axis=0) * template.brain(spacing)


def tissue_maps(volume: np.ndarray, priors: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each tissue's probability as (3, x, y, z), and 0 outside the mask.

    Args:
        volume: free of bias, as (x, y, z) or, with several contrasts, (x, y, z, contrasts).
        priors: `template_tissues`, best warped to the scan.
    """
    maps = np.zeros(priors.shape, np.float32)
    maps[:, mask] = classify(volume[mask], priors[:, mask])
    return maps


def classify(values: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Fit one Gaussian a tissue by expectation maximisation, and give the posteriors as (tissues, voxels).

    The priors alone say which Gaussian is which tissue, so no order of brightness is assumed.
    """
    values = values.reshape(len(values), -1)
    values = (values - values.mean(axis=0)) / values.std(axis=0).clip(np.finfo(np.float32).tiny)
    step = 1 + len(values) // _MOST_SAMPLES
    sample, weights = values[::step], priors[:, ::step] ** 3  # start from the purest voxels
    for _ in range(_ROUNDS):
        weights = _posteriors(sample, priors[:, ::step], sample, weights)
    return _posteriors(values, priors, sample, weights)


def _posteriors(values: np.ndarray, priors: np.ndarray, sample: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights + 1e-9
    means = weights @ sample / weights.sum(axis=1, keepdims=True)
    # The tissues share one covariance: with its own, fluid's would widen until it took in the brightest voxels too.
    scatter = sum((sample - mean).T * weight @ (sample - mean) for mean, weight in zip(means, weights, strict=True))
    directions = means @ np.linalg.inv(scatter / weights.sum() + 1e-3 * np.eye(means.shape[1]))
    scores = directions @ values.T - (directions * means).sum(axis=1, keepdims=True) / 2
    odds = np.exp(scores - scores.max(axis=0)) * (priors * _PRIOR_WEIGHTS + _LEAST_PRIOR)
    return odds / odds.sum(axis=0)
