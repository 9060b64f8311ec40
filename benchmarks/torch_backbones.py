"""torchvision's three backbones as functions of their state dicts, for parity tests and as peers."""

import torch
from torch.nn import functional as F

Weights = dict[str, torch.Tensor]
VGG_CONVOLUTIONS = ((0, 2), (5, 7), (10, 12, 14, 16), (19, 21, 23, 25), (28, 30, 32, 34))


def standardise(images: torch.Tensor) -> torch.Tensor:
    """From (batch, rows, columns, RGB) between 0 and 1. The result is channels-last in memory."""
    return ((images - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])).permute(0, 3, 1, 2)


def resnet50(x: torch.Tensor, weights: Weights, training: bool = False) -> torch.Tensor:
    def unit(x: torch.Tensor, convolution: str, norm: str, stride: int = 1) -> torch.Tensor:
        return _norm(_convolve(x, weights, convolution, stride), weights, norm, training)

    x = F.max_pool2d(unit(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for stage, blocks in enumerate((3, 4, 6, 3), start=1):
        for block in range(blocks):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            y = unit(x, f"{name}.conv1", f"{name}.bn1").relu_()
            y = unit(unit(y, f"{name}.conv2", f"{name}.bn2", stride).relu_(), f"{name}.conv3", f"{name}.bn3")
            x = y.add_(x if block else unit(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)).relu_()
    return x


def densenet121(x: torch.Tensor, weights: Weights) -> torch.Tensor:
    def unit(x: torch.Tensor, name: str, index: int | str) -> torch.Tensor:
        return _convolve(_norm(x, weights, f"{name}.norm{index}").relu(), weights, f"{name}.conv{index}")

    x = F.max_pool2d(_norm(_convolve(x, weights, "features.conv0", 2), weights, "features.norm0").relu(), 3, 2, 1)
    for stage, layers in enumerate((6, 12, 24, 16), start=1):
        for layer in range(1, layers + 1):
            name = f"features.denseblock{stage}.denselayer{layer}"
            x = torch.cat([x, unit(unit(x, name, 1), name, 2)], dim=1)
        if stage < 4:
            x = F.avg_pool2d(unit(x, f"features.transition{stage}", ""), 2)
    return _norm(x, weights, "features.norm5").relu()


def vgg19(x: torch.Tensor, weights: Weights) -> torch.Tensor:
    for block in VGG_CONVOLUTIONS:
        for index in block:
            x = _convolve(x, weights, f"features.{index}").relu()
        x = F.max_pool2d(x, 2)
    return x


def _convolve(x: torch.Tensor, weights: Weights, name: str, stride: int = 1) -> torch.Tensor:
    kernel = weights[f"{name}.weight"]
    return F.conv2d(x, kernel, weights.get(f"{name}.bias"), stride, kernel.shape[-1] // 2)


def _norm(x: torch.Tensor, weights: Weights, name: str, training: bool = False) -> torch.Tensor:
    parts = (weights[f"{name}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
    return F.batch_norm(x, *parts, training=training)
