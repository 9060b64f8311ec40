import keras
import numpy as np
import pytest

from kerasmed.layers.center_loss import CenterLoss


@pytest.fixture
def layer():
    layer = CenterLoss(alpha=0.5)
    layer.build((None, 5), (None, 3))
    layer.set_weights([np.random.default_rng(1).normal(size=(3, 5))])
    return layer


def test_loss_and_update_follow_the_papers_formulas(layer):
    features, labels = np.random.default_rng(0).normal(size=(6, 5)), np.array([0, 0, 2, 0, 2, 0])
    centers = layer.get_weights()[0]
    loss = layer(features, np.eye(3)[labels], training=True)
    np.testing.assert_allclose(loss, 0.5 * ((features - centers[labels]) ** 2).sum(axis=1), rtol=1e-5)
    steps = [(centers[j] - features[labels == j]).sum(axis=0) / (1 + (labels == j).sum()) for j in range(3)]
    np.testing.assert_allclose(layer.get_weights()[0], centers - 0.5 * np.array(steps), atol=1e-6)


def test_a_mixed_label_shares_the_case_and_only_training_moves_centres(layer):
    features, centers = np.ones((1, 5)), layer.get_weights()[0]
    pure = [float(layer(features, np.eye(3)[[index]])[0]) for index in range(2)]
    assert float(layer(features, np.array([[0.25, 0.75, 0]]))[0]) == pytest.approx(0.25 * pure[0] + 0.75 * pure[1])
    assert np.array_equal(layer.get_weights()[0], centers) and not layer.trainable_weights


def test_a_functional_model_gains_the_loss_and_only_fit_moves_its_centres():
    inputs, layer = [keras.Input((5,)), keras.Input((1,))], CenterLoss(weight=0.1, classes=3)
    model = keras.Model(inputs, layer(keras.layers.Dense(5, kernel_initializer="identity")(inputs[0]), inputs[1]))
    model.compile("sgd")
    cases = [np.full((4, 5), 2.0), np.array([[0], [0], [2], [2]])]
    assert model.evaluate(cases, verbose=0) == pytest.approx(0.1 * 0.5 * 5 * 2**2)
    assert not layer.centers.numpy().any()
    model.fit(cases, verbose=0)
    assert layer.centers.numpy().any(axis=1).tolist() == [True, False, True]


def test_the_layer_is_refused_as_compiles_loss_where_its_arguments_would_be_swapped():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
    model.compile("sgd", CenterLoss())
    with pytest.raises(ValueError, match=r"kerasmed\.losses\.CenterLoss"):
        model.fit(np.eye(3), np.eye(3), verbose=0)
