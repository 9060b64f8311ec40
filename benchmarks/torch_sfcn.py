"""SFCN in plain PyTorch, written from the paper, with the parameter names of the published checkpoint."""

from collections import OrderedDict
from typing import Any

import torch
from torch import nn


class Sfcn(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 256, 64), bins: int = 40, dropout: float = 0.5):
        super().__init__()
        blocks = OrderedDict()
        for index, (before, width) in enumerate(zip((1, *widths), widths, strict=False)):
            last = index == len(widths) - 1
            conv = nn.Conv3d(before, width, 1 if last else 3, padding=0 if last else 1)
            pool = [] if last else [nn.MaxPool3d(2)]
            blocks[f"conv_{index}"] = nn.Sequential(conv, nn.BatchNorm3d(width), *pool, nn.ReLU(inplace=True))
        self.feature_extractor = nn.Sequential(blocks)
        head = {
            "pool": nn.AdaptiveAvgPool3d(1),
            "dropout": nn.Dropout(dropout),
            "conv_6": nn.Conv3d(widths[-1], bins, 1),
        }
        self.classifier = nn.Sequential(OrderedDict(head))

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        """(batch, 1, x, y, z) in; the log-probabilities of the bins out."""
        return self.classifier(self.feature_extractor(volumes)).flatten(1).log_softmax(dim=1)


def random_sfcn(dropout: float = 0.5, **design: Any) -> Sfcn:
    """Weights of a trained network's size, with norms of both signs, and a head that hides no difference."""
    torch.manual_seed(0)
    network = Sfcn(dropout=dropout, **design)
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, nn.Conv3d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            if isinstance(layer, nn.BatchNorm3d):
                layer.weight.normal_(0.6, 0.6), layer.bias.normal_(0, 0.2)
                layer.running_mean.normal_(0, 0.2), layer.running_var.uniform_(0.5, 1.5)
    return network
