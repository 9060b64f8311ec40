"""SFCN's loss (Peng et al. 2021), which turns predicting an age into matching a distribution over bins."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops


@keras.saving.register_keras_serializable("kerasmed")
class AgeBinLoss(keras.losses.Loss):
    """The Kullback-Leibler divergence from a Gaussian around the true age to the predicted distribution.

    The predicted age is `softmax(logits) @ bins`. An age beyond the bins counts as lying at their edge.

    Args:
        bins: the centres of the bins, in years, rising in equal steps.
        sigma: the Gaussian's width, in years. By default, one bin's, as in the paper.
        **kwargs: `reduction`, `name` and `dtype`, as for any Keras loss.

    Shapes:
        y_pred: logits, (batch, bins).
        y_true: ages in years, (batch,) or (batch, 1).
        Result: a scalar or, with `reduction=None`, (batch,).

    Example:
        >>> loss = AgeBinLoss(np.arange(42.5, 82), sigma=1)
        >>> flat = np.zeros((1, 40))
        >>> round(float(loss(np.array([60.0]), flat)), 2)
        2.23
    """

    def __init__(self, bins: Sequence[float] | np.ndarray, *, sigma: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        steps = np.diff(bins) if np.ndim(bins) == 1 else np.empty(0)
        if not len(steps) or steps[0] <= 0 or not np.allclose(steps, steps[0], rtol=1e-3):
            raise ValueError(f"bins must be two or more centres that rise in equal steps. Received: bins={bins}")
        if sigma is not None and sigma <= 0:
            raise ValueError(f"sigma must be above 0. Received: sigma={sigma}")
        self.bins = [float(centre) for centre in bins]
        self.sigma = float(sigma or steps[0])

    def call(self, y_true: Any, y_pred: Any) -> Any:
        if y_pred.shape[-1] != len(self.bins):
            raise ValueError(
                f"Predictions must have one logit for each of the {len(self.bins)} bins. "
                f"Received: predictions of shape {tuple(y_pred.shape)}"
            )
        if tuple(y_true.shape[1:]) not in ((), (1,)):
            raise ValueError(f"Labels must be one age a case. Received: labels of shape {tuple(y_true.shape)}")
        return divergence(soft_labels(ops.reshape(y_true, (-1,)), self.bins, self.sigma), y_pred)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "bins": self.bins, "sigma": self.sigma}


def soft_labels(ages: Any, bins: Sequence[float] | np.ndarray, sigma: float) -> Any:
    """The share of a Gaussian around each age that falls in each bin."""
    width = bins[1] - bins[0]
    edges = (np.append(bins, bins[-1] + width) - width / 2).astype(np.float32)
    ages = ops.clip(ops.cast(ages, "float32"), float(edges[0]), float(edges[-1]))
    below = ops.erf(ops.subtract(edges, ages[:, None]) / (sigma * math.sqrt(2)))
    return (below[:, 1:] - below[:, :-1]) / (below[:, -1:] - below[:, :1])


def divergence(labels: Any, logits: Any) -> Any:
    """Each case's Kullback-Leibler divergence."""
    return ops.sum(labels * (ops.log(ops.maximum(labels, 1e-16)) - ops.log_softmax(logits)), axis=-1)
