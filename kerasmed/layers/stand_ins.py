"""A second model on a model's own layers and weights, in which some layers are computed another way."""

from collections.abc import Callable
from typing import Any

import keras


def with_stand_ins(
    model: keras.Model, is_replaced: Callable[[Any], bool], stand_in: Callable[[Any], keras.Layer]
) -> keras.Model:
    """`model` stays as it is.

    It is returned itself if it has a `call` of its own, or a loss that a copy would have to be compiled with.
    """

    def replace(layer: Any) -> Any:
        if is_replaced(layer):
            return stand_in(layer)
        return with_stand_ins(layer, is_replaced, stand_in) if isinstance(layer, keras.Model) else layer

    is_functional = isinstance(model, keras.Function) and type(model).__module__.startswith("keras.")
    if not is_functional or model.compiled or not any(map(is_replaced, layers_in(model))):
        return model
    return keras.models.clone_model(model, clone_function=replace)


def layers_in(layer: keras.Layer) -> list[keras.Layer]:
    """The layer, and all layers within it at any depth. Keras lists only those of a model."""
    found = {id(layer): layer}
    waiting = [layer]
    while waiting:
        for value in keras.tree.flatten(list(vars(waiting.pop()).values())):
            if isinstance(value, keras.Layer) and id(value) not in found:
                found[id(value)] = value
                waiting.append(value)
    return list(found.values())
