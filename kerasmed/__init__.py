"""Medical imaging methods on Keras, from raw scans to a served model."""

from kerasmed.api import predict, train
from kerasmed.errors import InputError

__all__ = ["InputError", "predict", "train"]
