"""A convolution with its norm, under the keys of iVMCL/AOGNets."""

from typing import Any

import torch
from torch import Tensor, nn

from mmvisreason.models.backbones.conv_norm import conv_norm


class ConvNorm(nn.Module):
    """Map (N, inputs, H, W) to (N, outputs, ⌈H/stride⌉, ⌈W/stride⌉), then normalise."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        norm: nn.Module,
        *,
        stride: int = 1,
        bias: bool = False,
        relu: bool = True,
    ) -> None:
        super().__init__()
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=bias)
        pair = nn.ModuleList([conv, norm])
        self.conv_norm = nn.ModuleDict(dict(conv_norm=pair)) if relu else pair
        self.relu = relu

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """With ``residual``, add it to the result and end in a ReLU."""
        pair: Any = self._modules["conv_norm"]
        conv, norm = pair._modules["conv_norm"] if self.relu else pair
        relu = self.relu or residual is not None
        # Folding anew takes a dozen tiny kernels, and their launches are what bounds a GPU here.
        folds = x.is_cpu or torch.compiler.is_compiling()
        return conv_norm(x, conv, norm, residual=residual, relu=relu, folds=folds)
