"""Attentive Normalization (arXiv 1908.01259), with the keys of iVMCL/AOGNet-v2.

Two departures, both where that code fails: the variance of a 1×1 map counts as 0, and a training
batch of one image has its gates normalised by the running statistics.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase


class MeanGates(nn.Module):
    """Map (N, C, H, W) to (N, K) gates, from each channel's mean."""

    def __init__(self, channels: int, components: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(nn.Conv2d(channels, components, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.attention(x.mean((2, 3), keepdim=True)).sigmoid().flatten(1)


def _mean_over_deviation(x: Tensor) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))  # Squares overflow in fp16.
    mean = wide.mean((2, 3), keepdim=True)
    # Several times faster on a CPU than var_mean, and as exact.
    squares = (wide - mean).square().sum((2, 3), keepdim=True)
    variance = squares / max(x.shape[2] * x.shape[3] - 1, 1)
    return (mean * torch.rsqrt(variance + 1e-3)).to(x.dtype)


def _normalise(mixed: Tensor, norm: nn.Module) -> Tensor:
    if len(mixed) > 1 or not (norm.training and isinstance(norm, nn.BatchNorm2d)):
        return norm(mixed)
    normalised = norm.eval()(mixed)
    norm.train()
    return normalised


torch.fx.wrap("_mean_over_deviation")  # Both look at the shape of their input.
torch.fx.wrap("_normalise")


class VariationGates(nn.Module):
    """Map (N, C, H, W) to (N, K) gates, from each channel's mean over its standard deviation."""

    def __init__(self, channels: int, components: int) -> None:
        super().__init__()
        mix = nn.Conv2d(channels, components, 1, bias=False)
        self.attention = nn.Sequential(mix, nn.BatchNorm2d(components))

    def forward(self, x: Tensor) -> Tensor:
        mix, norm = self.attention
        mixed = mix(_mean_over_deviation(x))
        return F.hardsigmoid(_normalise(mixed, norm)).flatten(1)


GATES: dict[str, Any] = {"mean": MeanGates, "variation": VariationGates}


class AttentiveNorm(_NormBase):
    """A batch norm on (N, C, H, W) whose affine pair is each image's mix of ``components`` pairs.

    It is no ``_BatchNorm``, which a conversion to SyncBN would replace, gates and all.
    """

    def __init__(self, channels: int, components: int, gates: str) -> None:
        super().__init__(channels, affine=False)
        self.weight_ = nn.Parameter(torch.empty(components, channels).normal_(1, 0.1))
        self.bias_ = nn.Parameter(torch.empty(components, channels).normal_(0, 0.1))
        self.attention_weights = GATES[gates](channels, components)

    def forward(self, x: Tensor) -> Tensor:
        gates = self.attention_weights(x)
        scale, shift = ((gates @ pair)[..., None, None] for pair in (self.weight_, self.bias_))
        statistics = (self.running_mean, self.running_var)
        x = F.batch_norm(x, *statistics, None, None, self.training, self.momentum or 0, self.eps)
        return torch.addcmul(shift, x, scale)
