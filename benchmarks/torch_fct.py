"""The paper's FCT in PyTorch, channels-last and with fused attention, as a function of our weights."""

import numpy as np
import torch
from torch.nn import functional as F


class Fct:
    def __init__(self, weights: dict[str, np.ndarray], heads: tuple[int, ...]) -> None:
        def ported(name: str, value: np.ndarray) -> torch.Tensor:
            if value.ndim < 4:
                return torch.tensor(value)
            kernel = torch.tensor(value).permute((2, 3, 0, 1) if "depthwise" in name else (3, 2, 0, 1))
            return kernel.clone(memory_format=torch.channels_last)

        self.weights = {name: ported(name, value).requires_grad_() for name, value in weights.items()}
        self.heads, self.training = heads, False

    def __call__(self, image: torch.Tensor) -> list[torch.Tensor]:
        """Images are (batch, rows, columns, channels) throughout."""
        x, encoded, outputs, depth = image, [], [], len(self.heads)
        for level in range(depth):
            name = f"down{level + 1}"
            x = self.norm(x, f"{name}_entry") if level else x
            if 0 < level < depth - 1:
                image = planar(F.avg_pool2d, image, 2)
                x = torch.cat([F.gelu(self.convolve(image, f"{name}_pyramid")), x], -1)
            x = self.transformer(planar(F.max_pool2d, self.drop(self.pair(x, name), 0.3), 2), level, name)
            encoded.append(x)
        for level in reversed(range(depth - 1)):
            name, out = f"up{level + 1}", f"out{level + 1}"
            x = F.gelu(self.convolve(planar(F.interpolate, self.norm(x, f"{name}_entry"), None, 2), f"{name}_enlarge"))
            x = self.transformer(self.drop(self.pair(torch.cat([encoded[level], x], -1), name), 0.3), level, name)
            if level < 3:
                enlarged = self.norm(planar(F.interpolate, x, None, 2), f"{out}_entry")
                outputs.append(self.convolve(self.pair(enlarged, out), f"{out}_logits"))
        return outputs[::-1]

    def transformer(self, x: torch.Tensor, level: int, name: str) -> torch.Tensor:
        def project(part: str, stride: int) -> torch.Tensor:
            prefix = f"{name}_attention_{part}"
            projected = self.dense(
                self.norm(self.convolve(x, f"{prefix}_depthwise", stride), f"{prefix}_norm"), f"{prefix}_heads"
            )
            return projected.reshape(len(x), -1, self.heads[level], x.shape[-1]).transpose(1, 2)

        attended = F.scaled_dot_product_attention(project("query", 1), project("key", 2), project("value", 2))
        merged = self.dense(attended.transpose(1, 2).reshape(*x.shape[:3], -1), f"{name}_attention_merge")
        x = x + F.gelu(self.convolve(merged, f"{name}_attended"))
        normed = self.norm(x, f"{name}_focus_norm")
        branches = [self.convolve(normed, f"{name}_focus_dilation{step}", dilation=step) for step in (1, 2, 3)]
        summed = sum(self.drop(F.gelu(branch), 0.1) for branch in branches)
        return x + self.drop(F.gelu(self.convolve(summed, f"{name}_focus_merge")), 0.1)

    def pair(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return F.gelu(self.convolve(F.gelu(self.convolve(x, f"{name}_conv1")), f"{name}_conv2"))

    def convolve(self, x: torch.Tensor, name: str, stride: int = 1, dilation: int = 1) -> torch.Tensor:
        kernel, bias = self.weights[f"{name}/kernel"], self.weights.get(f"{name}/bias")
        padding = dilation * (kernel.shape[-1] // 2)
        if (stride > 1 and x.shape[1] % 2 == 0) or kernel.shape[-1] == 2:  # where "same" pads one side alone
            x, padding = F.pad(x, (0, 0, 0, 1, 0, 1)), 0
        return planar(F.conv2d, x, kernel, bias, stride, padding, dilation, x.shape[-1] // kernel.shape[1])

    def dense(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return F.linear(x, self.weights[f"{name}/kernel"].T, self.weights[f"{name}/bias"])

    def norm(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return F.layer_norm(x, x.shape[-1:], self.weights[f"{name}/gamma"], self.weights[f"{name}/beta"])

    def drop(self, x: torch.Tensor, rate: float) -> torch.Tensor:
        return F.dropout(x, rate, self.training)


def planar(operation, x: torch.Tensor, *arguments) -> torch.Tensor:
    return operation(x.permute(0, 3, 1, 2), *arguments).permute(0, 2, 3, 1)
