from dataclasses import replace

import keras
import numpy as np
import pytest

from kerasmed.models.fct import Design, build_fct

TINY = Design((4, 4, 4), (1, 2, 2))


def test_the_large_preset_has_the_published_number_of_parameters():
    network = build_fct((96, 96, 1), classes=4, preset="large", deep_supervision=True)
    assert network.count_params() == pytest.approx(31.7e6, rel=0.01)


@pytest.mark.parametrize("lean", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_channel_affects_the_output_even_without_the_pyramid(lean, channels):
    keras.utils.set_random_seed(0)
    design = replace(TINY, lean=lean, pyramid=False)
    network = build_fct((32, 24, channels), classes=5, design=design, deep_supervision=True)
    images = np.random.default_rng(0).normal(size=(1, 32, 24, channels)).repeat(channels + 1, axis=0)
    for channel in range(channels):
        images[channel + 1, ..., channel] *= -1
    full, half = network(images)
    assert (full.shape[1:], half.shape[1:]) == ((32, 24, 5), (16, 12, 5))
    assert np.abs(full[1:] - full[0]).max(axis=(1, 2, 3)).min() > 1e-2


@pytest.mark.parametrize("change", [{"skips": False}, {"pyramid": False}, {"branches": 2}, {"supervised": 1}])
def test_each_ablation_removes_weights(change):
    designs = (TINY, replace(TINY, **change))
    whole, ablated = (build_fct((32, 32, 1), classes=2, design=each, deep_supervision=True) for each in designs)
    assert ablated.count_params() < whole.count_params()


def test_only_the_training_network_has_dropout():
    def drops(training):
        network = build_fct((32, 32, 1), classes=2, design=TINY, training=training)
        return any(isinstance(layer, keras.layers.Dropout) for layer in network.layers)

    assert drops(True)
    assert not drops(False)
