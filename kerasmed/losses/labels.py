"""The forms that labels take: class numbers, or each class's share."""

from typing import Any

from keras import ops


def one_hot(labels: Any, classes: int) -> Any:
    """Class numbers as float32 shares. A number that is no class gives NaN, so that it cannot pass for a blank."""
    labels = ops.expand_dims(ops.cast(labels, "float32"), -1)
    shares = ops.cast(ops.equal(labels, ops.arange(classes, dtype="float32")), "float32")
    return shares / ops.sum(shares, axis=-1, keepdims=True)


def are_class_numbers(shape: tuple[int | None, ...]) -> bool:
    """Whether labels of this shape are one number a case, and not one share a class."""
    return len(shape) == 1 or shape[-1] == 1
