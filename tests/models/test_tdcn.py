import keras
import numpy as np
import pytest

from kerasmed.layers.dilated_block import DILATIONS, dilated_block
from kerasmed.models.tdcn import build_tdcn

RNG = np.random.default_rng(0)


def block(paths):
    x = keras.Input((40, 3))
    return keras.Model(x, dilated_block(x, 4, name="b", paths=paths))


def test_the_block_is_its_formula_and_one_path_can_be_two():
    two, one, x = block(2), block(1), RNG.normal(size=(1, 40, 3)).astype("f4")
    two.set_weights([RNG.normal(0, 0.4, each.shape) for each in two.weights])
    kernel, bias = two.get_layer("b_residual").get_weights()
    one.get_layer("b_residual").set_weights([kernel, bias])
    residual, y = x[0] @ kernel[0] + bias, x[0]
    for d in DILATIONS:
        paths = [two.get_layer(f"b_d{d}_path{path}").get_weights() for path in (1, 2)]
        kernel, bias = (first + second for first, second in zip(*paths, strict=True))
        one.get_layer(f"b_d{d}_path1").set_weights([kernel, bias])
        y = sum(np.pad(y, ((d, d), (0, 0)))[tap * d : tap * d + 40] @ kernel[tap] for tap in range(3)) + bias
        y = np.where(y > 0, y, np.expm1(y))
    for model in (two, one):
        np.testing.assert_allclose(model(x)[0], y + residual, atol=1e-4)


def test_the_papers_branches_have_its_widths_and_end_without_a_norm():
    shapes = {"landmarks": (5000, 136), "pose": (5000, 6)}
    model = build_tdcn(shapes, classes=2, preset="paper")
    outputs = {cue: [model.get_layer(f"{cue}_block{n}_residual").output.shape for n in range(1, 6)] for cue in shapes}
    assert [shape[1:] for shape in outputs["landmarks"]] == [
        (5000, 256),
        (2500, 256),
        (1250, 128),
        (625, 64),
        (312, 64),
    ]
    assert [shape[2] for shape in outputs["pose"]] == [128, 64, 256, 128, 64]
    assert sum(isinstance(layer, keras.layers.BatchNormalization) for layer in model.layers) == 8


@pytest.mark.parametrize("kind", ["tdcn", "tcn", "cnn"])
def test_attention_is_one_weight_a_cue(kind):
    shapes = {"a": (16, 2), "b": (16, 3), "c": (16, 1)}
    widths = {"a": (4, 4), "b": (4, 2), "c": (2, 6)}
    model = build_tdcn(shapes, classes=3, widths=widths, block=kind, return_attention=True)
    scales = model.get_layer("attention_scales")
    scales.set_weights([0 * scales.kernel, np.repeat([-20, 0, 20], [4, 2, 6])])
    answer = model({cue: RNG.normal(size=(2, *shape)) for cue, shape in shapes.items()})
    np.testing.assert_allclose(answer["attention"], [[0, 0.5, 1]] * 2, atol=1e-6)
    assert answer["logits"].shape == (2, 3)
