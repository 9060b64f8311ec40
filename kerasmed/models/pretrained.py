"""Backbones with ImageNet weights, from torchvision's layout (as timm publishes it) or from Keras's own files."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
from safetensors import SafetensorError, safe_open

from kerasmed.errors import InputError
from kerasmed.models.arguments import require_one_of
from kerasmed.models.densenet121 import build_densenet121
from kerasmed.models.resnet50 import build_resnet50
from kerasmed.models.vgg19 import BLOCKS, build_vgg19
from kerasmed.weight_files import find_weights

BUILDERS = {"resnet50": build_resnet50, "densenet121": build_densenet121, "vgg19": build_vgg19}
_KERAS_NAMES = {"resnet50": "ResNet50", "densenet121": "DenseNet121", "vgg19": "VGG19"}
_TORCH_PARTS = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def pretrained(
    name: str, shape: Sequence[int | None], *, stages: int = 4, weights: str | Path | None = None
) -> keras.Model:
    """Build an ImageNet backbone with its weights. Missing weights are an error, never a random start.

    The model takes images from 0 to 1, and itself scales them as its weights need.

    Args:
        name: "resnet50", "densenet121" or "vgg19".
        shape: (rows, columns) or (rows, columns, 3) for RGB, or (rows, columns, 1) for grey. Sides may be None.
        stages: how many of the backbone's four stages to keep.
        weights: timm's .safetensors file, or Keras's .h5 or .keras. By default, torchvision's weights, which are
            downloaded from Hugging Face once.

    Shapes:
        (batch, rows, columns, channels) in; a feature map with sides 2 ** (stages + 1) times shorter out.

    Example:
        >>> backbone = pretrained("resnet50", (64, 64, 1), stages=1)
        >>> backbone.trainable = False
        >>> backbone.output_shape
        (None, 16, 16, 256)
    """
    require_one_of("name", name, BUILDERS)
    require_one_of("stages", stages, (1, 2, 3, 4))
    if len(shape) < 2 or tuple(shape[2:]) not in ((), (1,), (3,)):
        raise ValueError(f"shape must be (rows, columns), with 1 or 3 channels if any. Received: shape={tuple(shape)}")
    path = find_weights(name, Path(weights) if weights else None)
    is_torch = path.suffix == ".safetensors"
    model = BUILDERS[name](shape, stages=stages, origin="torch" if is_torch else "keras")
    try:
        (_load_torch if is_torch else _load_keras)(model, path)
    except (SafetensorError, ValueError, OSError, KeyError) as error:
        raise InputError(f"{path} does not hold the weights of {name}. Check --backbone and --weights.") from error
    return model


def _load_torch(model: keras.Model, path: Path) -> None:
    with safe_open(path, "numpy") as tensors:
        for layer in model.layers:
            for weight in layer.weights:
                value = tensors.get_tensor(f"{_TORCH_NAMES[model.name](layer.name)}.{_TORCH_PARTS[weight.name]}")
                weight.assign(value.transpose(2, 3, 1, 0) if value.ndim == 4 else value)


def _load_keras(model: keras.Model, path: Path) -> None:
    source = _keras_application(model.name, path)
    for layer in (layer for layer in model.layers if layer.weights):
        values = source.get_layer(layer.name).get_weights()
        if model.name == "resnet50" and layer.name.endswith("_bn"):
            # Keras's ResNet has a bias before each norm, which the norm's mean can absorb.
            values[2] -= source.get_layer(layer.name.removesuffix("_bn") + "_conv").get_weights()[1]
        layer.set_weights(values[: len(layer.weights)])


def _keras_application(name: str, path: Path) -> keras.Model:
    build = getattr(keras.applications, _KERAS_NAMES[name])
    try:
        return build(weights=str(path), include_top=False)
    except ValueError:
        return build(weights=str(path), include_top=True)


def _resnet_name(name: str) -> str:
    if found := re.fullmatch(r"conv(\d)_block(\d)_(\d)_(conv|bn)", name):
        stage, block, index, kind = found.groups()
        part = f"downsample.{int(kind == 'bn')}" if index == "0" else f"{kind}{index}"
        return f"layer{int(stage) - 1}.{int(block) - 1}.{part}"
    return {"conv1_conv": "conv1", "conv1_bn": "bn1"}[name]


def _densenet_name(name: str) -> str:
    if found := re.fullmatch(r"conv(\d)_block(\d+)_(\d)_(conv|bn)", name):
        stage, block, index, kind = found.groups()
        part = f"conv{index}" if kind == "conv" else f"norm{int(index) + 1}"
        return f"features.denseblock{int(stage) - 1}.denselayer{block}.{part}"
    if found := re.fullmatch(r"pool(\d)_(conv|bn)", name):
        return f"features.transition{int(found[1]) - 1}.{found[2].replace('bn', 'norm')}"
    return "features." + {"conv1_conv": "conv0", "conv1_bn": "norm0", "bn": "norm5"}[name]


def _vgg_name(name: str) -> str:
    block, index = map(int, re.findall(r"\d", name))
    before = sum(2 * count + 1 for _, count in BLOCKS[: block - 1])  # PyTorch numbers the ReLUs and pools too
    return f"features.{before + 2 * (index - 1)}"


_TORCH_NAMES: dict[str, Callable[[str], str]] = {
    "resnet50": _resnet_name,
    "densenet121": _densenet_name,
    "vgg19": _vgg_name,
}
