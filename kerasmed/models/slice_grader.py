"""The head that grades one slice from a backbone's feature map."""

import keras
from keras import layers, ops


def build_slice_grader(
    shape: tuple[int, ...], *, grades: int, features: int | None = None, hidden: int | None = None
) -> keras.Model:
    """A feature map in; "features" for the centre loss, "logits" and the class-activation map "evidence" out.

    Args:
        features: the width of a linear layer before the classifier, if any.
        hidden: the width of a layer before the pooling, for a backbone that is frozen.
    """
    maps = x = keras.Input(shape, name="maps")
    if hidden:
        x = layers.Dense(hidden, use_bias=False, name="hidden")(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9, name="hidden_bn")(x))
    if features:
        x = layers.Dense(features, name="features")(x)
    # The classifier is linear, so applied before the pooling it says where each logit comes from.
    scores = layers.Dense(grades, name="logits", dtype="float32")(x)
    places = tuple(range(1, len(shape)))
    outputs = {
        "features": ops.mean(ops.cast(x, "float32"), axis=places),
        "logits": ops.mean(scores, axis=places),
        "evidence": ops.mean(scores[..., 1:], axis=-1) - scores[..., 0],
    }
    return keras.Model(maps, outputs, name="grader")
