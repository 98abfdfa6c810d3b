"""Fold a batch norm on running statistics into the convolution before it.

The fold is differentiable, so the norm's affine pair still trains. It scales the small weight in
place of the large output, and saves that output from being kept for the backward pass.
"""

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def fold(conv: nn.Conv2d, norm: nn.Module) -> tuple[Tensor, Tensor | None, bool]:
    """Return the weight and bias to convolve with, and whether they include ``norm``."""
    if not isinstance(norm, _BatchNorm) or norm.training or not norm.affine:
        return conv.weight, conv.bias, False
    mean, variance = norm.running_mean, norm.running_var
    if mean is None or variance is None:
        return conv.weight, conv.bias, False
    scale = norm.weight * torch.rsqrt(variance + norm.eps)
    shift = mean if conv.bias is None else mean - conv.bias
    weight = conv.weight * scale.view(-1, 1, 1, 1)
    return weight, torch.addcmul(norm.bias, shift, scale, value=-1), True
