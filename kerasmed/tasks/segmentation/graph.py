"""The inference model: a network between the scaling of its input and the label values."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from kerasmed.tasks.segmentation.plan import Plan


def scaled(image: Any, limits: Sequence[Any]) -> Any:
    """The network's input, from (batch, rows, columns, slices, channels) in the scan's own units."""
    channels = []
    for index, pair in enumerate(limits):
        x = image[..., index]
        if pair is None:
            x = x - ops.mean(x, axis=(1, 2, 3), keepdims=True)
            channels.append(ops.divide_no_nan(x, ops.sqrt(ops.mean(ops.square(x), axis=(1, 2, 3), keepdims=True))))
        else:
            channels.append(ops.clip((x - pair[0]) / (pair[1] - pair[0]), 0, 1) * 4 - 2)
    return ops.concatenate(channels, axis=3)


def inference_model(network: keras.Model, plan: Plan, values: Sequence[int]) -> keras.Model:
    image = keras.Input(plan.input_shape, name="image")
    finite = ops.isfinite(image)
    clean = ops.where(finite, image, 0.0)
    varies = ops.any(ops.max(clean, axis=(1, 2, 3)) > ops.min(clean, axis=(1, 2, 3)), axis=1)
    probabilities = ops.softmax(keras.tree.flatten(network(scaled(clean, plan.limits)))[0])
    outputs = {
        "mask": ops.take(np.array(values, np.int32), ops.argmax(probabilities, axis=3)),
        "probabilities": probabilities,
        "valid": ops.logical_and(varies, ops.all(finite, axis=(1, 2, 3, 4))),
    }
    return keras.Model({"image": image}, outputs, name="segmentation")


def about(plan: Plan) -> dict[str, str]:
    """What the model card says of the inputs and outputs."""
    rows, columns, slices, channels = plan.input_shape
    slicing = "across its thick slices" if plan.axis is None else f"across axis {plan.axis}"
    start = "Read the picture upright." if plan.pictures else f"Turn the volume to RAS and slice it {slicing}."
    resizing = (
        f"Resample each slice to a spacing of {plan.spacing:g} and cut it into windows of {rows} × {columns}, "
        "repeating the edges of a smaller slice."
        if plan.spacing
        else f"Resize each whole image to {rows} × {columns}."
    )
    neighbours = f" The {slices} slices lie {plan.thickness:g} mm apart, and the middle one is segmented." * (
        slices > 1
    )
    return {
        "preparation": f"{start} {resizing} `kerasmed prepare` writes these windows; `kerasmed predict` also joins "
        "the answers, returns them to the scan's grid and removes stray parts.",
        "image": f"Windows as (batch, {rows}, {columns}, {slices}, {channels}): rows, columns, slices, channels. "
        f"Intensities are as read, unscaled: Hounsfield units for CT, 0 to 255 for RGB.{neighbours}",
        "mask": "Each pixel's label value, as in the training masks.",
        "probabilities": "Each pixel's probability of each class, in the order of the contract's labels.",
        "valid": "It is false for a window that is blank or holds a value that is not finite.",
    }
