"""Medical imaging methods on Keras, from raw scans to a served model."""

from kerasmed.api import check, compare, evaluate, predict, prepare, quantify, train, verify
from kerasmed.data.columns import Columns
from kerasmed.errors import InputError

__all__ = ["Columns", "InputError", "check", "compare", "evaluate", "predict", "prepare", "quantify", "train", "verify"]
