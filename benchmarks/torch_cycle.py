"""Cycle translation's three networks in plain PyTorch, written from the papers."""

import torch
from torch import nn


def unit(before: int, width: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, width, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


class Level(nn.Module):
    """One level of a U-Net, with all those below it."""

    def __init__(self, before: int, width: int, *deeper: int) -> None:
        super().__init__()
        self.down, self.below = nn.Sequential(unit(before, width), unit(width, width)), None
        if deeper:
            enlarge = nn.ConvTranspose2d(deeper[0], width, 2, 2)
            self.below = nn.Sequential(nn.MaxPool2d(2), Level(width, *deeper), enlarge)
            self.up = nn.Sequential(unit(2 * width, width), unit(width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.down(x)
        return self.up(torch.cat([x, self.below(x)], 1)) if self.below else x


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def segmentor() -> nn.Module:
    return nn.Sequential(Level(1, 64, 128, 256, 512, 1024), nn.Conv2d(64, 3, 1))


def body(channels: int) -> nn.Module:
    blocks = (Residual(unit(128, 128), unit(128, 128)[:2]) for _ in range(5))
    return nn.Sequential(unit(channels, 32, 9), unit(32, 64, stride=2), unit(64, 128, stride=2), *blocks)


def generator() -> nn.Module:
    def up(width: int) -> nn.Module:
        return nn.Sequential(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1), nn.BatchNorm2d(width), nn.ReLU())

    return nn.Sequential(body(3), up(64), up(32), nn.Conv2d(32, 1, 9, padding=4), nn.Sigmoid())


def discriminator() -> nn.Module:
    return nn.Sequential(body(1), nn.Conv2d(128, 1, 3))
