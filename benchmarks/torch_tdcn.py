"""TDCN in plain PyTorch, written from the paper."""

import torch
from torch import nn

WIDTHS = {136: (256, 256, 128, 64, 64), 6: (128, 64, 256, 128, 64)}  # for the channels of landmarks, and of pose


class Block(nn.Module):
    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        self.residual = nn.Conv1d(before, width, 1)
        self.stages = nn.ModuleList(
            nn.ModuleList(nn.Conv1d(inputs, width, 3, padding=step, dilation=step) for _ in range(2))
            for inputs, step in ((before, 1), (width, 2), (width, 4))
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        residual = self.residual(x)
        for first, second in self.stages:
            x = nn.functional.elu(first(x) + second(x))
        return x + residual


class Tdcn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList()
        for channels, widths in WIDTHS.items():
            parts = [
                part
                for before, width in zip((channels, *widths), widths, strict=False)
                for part in (Block(before, width), nn.BatchNorm1d(width), nn.MaxPool1d(2))
            ]
            self.branches.append(nn.Sequential(*parts[:-2]))
        self.attention = nn.Sequential(nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, 128), nn.Sigmoid())
        self.logits = nn.Linear(128, 2)

    def forward(self, tracks: torch.Tensor) -> torch.Tensor:
        """(batch, channels, frames) in, with the landmarks before the pose."""
        cues = tracks.split(list(WIDTHS), dim=1)
        means = torch.cat([branch(cue) for branch, cue in zip(self.branches, cues, strict=True)], 1).mean(2)
        return self.logits(means * self.attention(means))
