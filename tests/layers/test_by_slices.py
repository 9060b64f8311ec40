"""The 2D forms against the 3D layers that they stand for."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from kerasmed.layers.by_slices import with_volumes_by_slices


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        *((lambda: layers.Conv3D(8, 3, padding="same"), (slices, 5, 4, 16)) for slices in (3, 4, 7, 10)),
        (lambda: layers.Conv3D(4, 3, padding="same", activation="tanh"), (5, 4, 6, 1)),
        (lambda: layers.Conv3D(4, 4, strides=2, padding="same"), (8, 7, 6, 1)),
        (lambda: layers.Conv3D(4, 7, strides=2, padding="same", use_bias=False), (9, 8, 7, 2)),
        (lambda: layers.Conv3D(4, (1, 3, 2), strides=(2, 1, 2), padding="same"), (6, 5, 4, 3)),
        (layers.MaxPooling3D, (5, 6, 7, 3)),
    ],
)
def test_outputs_and_gradients_are_the_3d_layers_with_no_3d_operation(make, shape):
    rng = np.random.default_rng(0)
    volume = keras.Input(shape)
    plain = keras.Model(volume, make()(volume))
    plain.set_weights([rng.normal(0, 0.2, each.shape) for each in plain.weights])
    x, pull = (tf.constant(rng.normal(size=(2, *each)), tf.float32) for each in (shape, plain.output_shape[1:]))

    found = []
    for model in (plain, with_volumes_by_slices(plain)):

        @tf.function(input_signature=[tf.TensorSpec((None, *shape))], autograph=False)
        def step(x, model=model):
            y = model(x)
            return y, *tf.gradients(y, [x, *(each.value for each in model.trainable_weights)], pull)

        found.append(step(x))
        kinds = {operation.type for operation in step.get_concrete_function().graph.get_operations()}
        assert any("3D" in kind for kind in kinds) == (model is plain)
    for expected, ours in zip(*found, strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-5 * np.abs(expected).max())


def test_other_layers_and_unknown_sides_still_work():
    volume = keras.Input((None, None, None, 2))
    x = layers.Conv3D(2, 3, padding="same", dilation_rate=2)(layers.Conv3D(2, 3, padding="same")(volume))
    model = keras.Model(volume, layers.MaxPooling3D()(layers.Conv3D(2, 3)(x)))
    x = np.random.default_rng(0).random((1, 6, 7, 8, 2), np.float32)
    traced = tf.function(with_volumes_by_slices(model), input_signature=[tf.TensorSpec(volume.shape)], autograph=False)
    np.testing.assert_allclose(traced(x), model(x), atol=1e-6)
