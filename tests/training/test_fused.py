"""The fused kernels against Keras's own."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from kerasmed.training import fused

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(5, 3), (4, 6, 3), (2, 5, 4, 3), (2, 3, 4, 2, 3)])
def test_batch_norm_has_the_plain_outputs_gradients_and_statistics(shape):
    x, pull = (tf.constant(RNG.normal(1, 2, shape), tf.float32) for _ in range(2))
    weights, found = RNG.uniform(0.5, 2, (4, 3)), []
    for is_fused in (False, True):
        norm = keras.layers.BatchNormalization(momentum=0.8)
        norm.build(shape)
        norm.set_weights(weights)
        if is_fused:
            fused.fuse(norm)

        @tf.function(input_signature=[tf.TensorSpec((None, *shape[1:]))])
        def step(x, norm=norm):
            y = norm(x, training=True)
            return y, *tf.gradients(y, [x, norm.gamma.value, norm.beta.value], pull)

        found.append([*step(x), *norm.get_weights(), norm(x)])
        assert ("FusedBatchNormV3" in str(step.get_concrete_function().graph.as_graph_def())) == is_fused
    for plain, ours in zip(*found, strict=True):
        np.testing.assert_allclose(ours, plain, atol=2e-5)


@pytest.mark.parametrize("options", [{}, {"beta_1": 0.0, "beta_2": 0.9}, {"weight_decay": 0.1}])
def test_adam_moves_variables_as_keras_does(options):
    start, found = RNG.normal(size=(4, 3)), []
    for kind in (keras.optimizers.Adam, fused.Adam):
        variable, optimizer = keras.Variable(start, dtype="float32"), kind(0.1, **options)
        for _ in range(5):
            optimizer.apply([tf.sin(3 * variable)], [variable])
        found.append([each.numpy() for each in (variable, *optimizer.variables)])
    assert np.abs(found[0][0] - start).min() > 1e-3
    for plain, ours in zip(*found, strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-4)
