"""The fused batch norm against Keras's own."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from kerasmed.layers.stand_ins import layers_in
from kerasmed.training.fused import with_fused_norms

RNG = np.random.default_rng(0)


def nested(layer, shape):
    inner = keras.Input(shape)
    outer = keras.Input(shape)
    return keras.Model(outer, keras.Model(inner, layer(inner))(outer))


@pytest.mark.parametrize("shape", [(5, 3), (4, 6, 3), (2, 5, 4, 3), (2, 3, 4, 2, 3)])
def test_batch_norm_has_the_plain_outputs_gradients_and_statistics(shape):
    x, pull = (tf.constant(RNG.normal(1, 2, shape), tf.float32) for _ in range(2))
    weights, found = RNG.uniform(0.5, 2, (4, 3)), []
    for is_fused in (False, True):
        norm = keras.layers.BatchNormalization(momentum=0.8)
        model = nested(norm, shape[1:])
        norm.set_weights(weights)
        model = with_fused_norms(model) if is_fused else model

        @tf.function(input_signature=[tf.TensorSpec((None, *shape[1:]))])
        def step(x, model=model):
            y = model(x, training=True)
            return y, *tf.gradients(y, [x, *(each.value for each in model.trainable_weights)], pull)

        found.append([*step(x), *norm.get_weights(), model(x)])
        assert ("FusedBatchNormV3" in str(step.get_concrete_function().graph.as_graph_def())) == is_fused
    for plain, ours in zip(*found, strict=True):
        np.testing.assert_allclose(ours, plain, atol=2e-5)


def test_the_users_model_stays_as_it_was():
    norm = keras.layers.BatchNormalization()
    model = nested(norm, (3,))
    config, call = model.to_json(), norm.call
    with_fused_norms(model)
    assert (model.to_json(), norm.call) == (config, call)


def test_a_model_with_a_call_of_its_own_keeps_it():
    class Doubling(keras.Model):
        def call(self, x, training=False):
            return 2 * super().call(x, training=training)

    x = keras.Input((3,))
    model = Doubling(x, keras.layers.BatchNormalization()(x))
    assert with_fused_norms(model) is model


def test_a_compiled_model_is_not_compiled_again():
    model = nested(keras.layers.BatchNormalization(), (3,))
    model.compile("sgd", lambda truth, prediction: prediction)
    assert with_fused_norms(model) is model


def test_norms_are_found_inside_custom_layers():
    class Block(keras.Layer):
        def build(self, shape):
            self.parts = [keras.layers.BatchNormalization()]

        def call(self, x):
            return self.parts[0](x)

    block = Block()
    model = keras.Sequential([keras.Input((3,)), block])
    assert block.parts[0] in layers_in(model)
