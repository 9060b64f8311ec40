import keras
import numpy as np
import pytest
import tensorflow as tf

from kerasmed.training import muon


@pytest.mark.parametrize("shape", [(72, 16), (16, 48), (8, 8)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    matrix = 1e-5 * (left * np.geomspace(1, 0.02, min(shape))) @ right
    in_their_basis = left.T @ muon.orthogonalised(tf.constant(matrix, tf.float32)).numpy() @ right.T
    np.testing.assert_allclose(in_their_basis, np.diag(np.diag(in_their_basis)), atol=1e-3)
    np.testing.assert_allclose(np.diag(in_their_basis), 1, atol=0.35)


def test_a_gradient_of_zero_stays_zero():
    assert not muon.orthogonalised(tf.zeros((16, 8))).numpy().any()


def test_only_hidden_kernels_move_otherwise_than_by_adam():
    def steps(optimizer):
        rng = np.random.default_rng(0)
        shapes = {"kernel": (3, 3, 8, 16), "bias": (16,), "narrow": (3, 3, 16, 2), "logits": (1, 1, 16, 20)}
        variables = [keras.Variable(np.zeros(shape, "f4"), name=name) for name, shape in shapes.items()]
        optimizer.build(variables)
        optimizer.apply([tf.constant(rng.normal(size=each.shape), tf.float32) for each in variables], variables)
        return {each.name: each.numpy() for each in variables}

    ours, adams = steps(muon.Muon(0.01)), steps(keras.optimizers.Adam(0.01))
    assert [name for name in ours if not np.array_equal(ours[name], adams[name])] == ["kernel"]
    assert ours["kernel"].std() == pytest.approx(0.01 * muon.SIZE, rel=0.3)
    assert np.sum(ours["kernel"] * adams["kernel"]) > 0
