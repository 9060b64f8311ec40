import keras
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from kerasmed import InputError
from kerasmed.models.pretrained import pretrained
from kerasmed.weight_files import find_weights

IMAGES = np.random.default_rng(0).random((2, 64, 96, 3), np.float32)


def relative_gap(found, expected):
    return np.abs(np.asarray(found) - np.asarray(expected)).max() / np.abs(expected).max()


def vgg_file(folder, blocks):
    """Random weights in torchvision's layout."""
    rng, tensors, before = np.random.default_rng(0), {}, 3
    for width, block in zip((64, 128, 256, 512, 512), blocks, strict=True):
        for index in block:
            kernel = rng.standard_normal((width, before, 3, 3), np.float32) * (2 / 9 / before) ** 0.5
            tensors |= {f"features.{index}.weight": kernel, f"features.{index}.bias": rng.random(width, np.float32) / 9}
            before = width
    save_file(tensors, folder / "vgg19.safetensors")
    return folder / "vgg19.safetensors"


@pytest.mark.parametrize("name", ["resnet50", "densenet121", "vgg19"])
def test_a_ported_backbone_agrees_with_pytorch(name, tmp_path):
    torch = pytest.importorskip("torch")
    from benchmarks import torch_backbones

    path = vgg_file(tmp_path, torch_backbones.VGG_CONVOLUTIONS) if name == "vgg19" else find_weights(name)
    weights = {key: torch.from_numpy(value) for key, value in load_file(path).items()}
    expected = getattr(torch_backbones, name)(torch_backbones.standardise(torch.from_numpy(IMAGES)), weights)
    assert relative_gap(pretrained(name, (64, 96), weights=path)(IMAGES), expected.permute(0, 2, 3, 1).numpy()) < 1e-4


@pytest.mark.parametrize(("name", "module"), [("ResNet50", "resnet"), ("DenseNet121", "densenet"), ("VGG19", "vgg19")])
def test_keras_weight_files_give_the_keras_applications_output(name, module, tmp_path):
    source, rng = getattr(keras.applications, name)(weights=None, include_top=False), np.random.default_rng(0)
    for weight in source.weights:
        if weight.ndim == 1:  # left at 0 and 1, a misplaced bias or norm would go unseen
            weight.assign(weight.numpy() + rng.uniform(-0.1, 0.1, weight.shape))
    source.save_weights(tmp_path / "own.weights.h5")
    expected = source(getattr(keras.applications, module).preprocess_input(255 * IMAGES))
    assert (
        relative_gap(pretrained(name.lower(), (64, 96), weights=tmp_path / "own.weights.h5")(IMAGES), expected) < 1e-4
    )


def test_missing_or_foreign_weights_are_an_error_and_never_a_random_start(tmp_path):
    with pytest.raises(InputError, match="--weights must be a file"):
        find_weights("resnet50", tmp_path / "absent.safetensors")
    with pytest.raises(InputError, match="does not hold the weights of vgg19"):
        pretrained("vgg19", (32, 32), stages=1, weights=find_weights("resnet50"))
