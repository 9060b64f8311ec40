"""The three parts between a registered scan and its grade: cut, encode, grade."""

import keras
import numpy as np
from keras import layers, ops

from kerasmed.data.volume import Volume
from kerasmed.errors import InputError
from kerasmed.imaging import regions, template
from kerasmed.imaging.geometry import coarsen
from kerasmed.imaging.quality import near_brain
from kerasmed.layers.constants import frozen_einsum
from kerasmed.models.pretrained import pretrained
from kerasmed.models.regional_grader import build_regional_grader
from kerasmed.models.slice_grader import build_slice_grader
from kerasmed.tasks.bapl import slices
from kerasmed.tasks.bapl.settings import BaplSettings

WHITE = 3.0  # the uptake ratio that the backbone sees as full brightness
HIDDEN = 64


def build_cutter(settings: BaplSettings) -> keras.Model:
    """Uptake ratios in; the units that are graded one by one out: 11 upright slices, or one volume at 4 mm."""
    uptake = keras.Input(template.mni_grid().shape, name="uptake")
    if settings.whole_brain:
        halved = layers.AveragePooling3D(2)(ops.expand_dims(uptake, -1))
        return keras.Model(uptake, ops.expand_dims(halved, 1), name="cutter")
    axis = "xyz"[slices.PLANES[settings.plane][0]]
    across, up = (name for name in "xyz" if name != axis)

    def cut(volume: keras.KerasTensor) -> keras.KerasTensor:
        return frozen_einsum(volume, f"bxyz,{axis}s->bs{up}{across}", slices.interpolation(settings.plane), "slices")

    kept = np.einsum(f"xyz,{axis}s->s{up}{across}", near_brain(), slices.interpolation(settings.plane)) > 0
    masked = frozen_einsum(cut(uptake), "bshw,shw->bshw", kept, "near_brain")
    return keras.Model(uptake, ops.expand_dims(ops.flip(masked, axis=2), -1), name="cutter")


def build_encoder(settings: BaplSettings, shape: tuple[int, ...]) -> keras.Model:
    """One slice in, the ImageNet backbone's feature map out."""
    recipe = settings.resolved
    image = keras.Input(shape, name="slice")
    # Not `layers.Resizing`: it trains by default, and some versions of Keras pass that on to every later layer.
    resized = ops.image.resize(ops.clip(image / WHITE, 0, 1), (recipe.size, recipe.size))
    backbone = pretrained(settings.backbone, (recipe.size, recipe.size), stages=recipe.stages, weights=settings.weights)
    backbone.trainable = recipe.fine_tune
    return keras.Model(image, backbone(layers.Concatenate()([resized] * 3)), name="encoder")


def build_grader(settings: BaplSettings, shape: tuple[int, ...], grades: int) -> keras.Model:
    """All that training moves. It takes a frozen encoder's map, or else the unit itself."""
    recipe = settings.resolved
    if settings.builder:
        encoder = settings.builder(shape)
        if len(encoder.output.shape) != 1 + len(shape):
            raise InputError(f"The builder's model must give a feature map, not the shape {encoder.output.shape}.")
    elif settings.whole_brain:
        return _whole_brain_grader(grades)
    elif recipe.fine_tune:
        encoder = build_encoder(settings, shape)
    else:
        return build_slice_grader(shape, grades=grades, features=recipe.features, hidden=HIDDEN)
    head = build_slice_grader(encoder.output.shape[1:], grades=grades, features=recipe.features)
    return keras.Model(encoder.input, head(encoder.output), name="fine_tuned")


def _whole_brain_grader(grades: int) -> keras.Model:
    def cells(values: np.ndarray) -> np.ndarray:
        return coarsen(Volume(values.astype(np.float32), template.mni_grid().affine), 8).data

    grey, white = template.tissue("gm"), template.tissue("wm")
    masks = [regions.masks()[name] for name in regions.READ_REGIONS]
    weights = np.array([cells(mask) ** 2 for mask in (*masks, white > 0.9)])
    weights /= weights.sum(axis=(1, 2, 3), keepdims=True)
    priors = np.stack([cells(grey), cells(white), cells(template.brain())], axis=-1)
    return build_regional_grader(weights[:-1], weights[-1], priors, grades=grades)
