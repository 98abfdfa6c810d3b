"""What a node computes. To add an operation, add a row to ``OPERATIONS``.

An operation is built from a ``Site``. It is called with the node's input and its shortcut input,
both (N, in_channels, H, W), changes neither, and returns (N, out_channels, ⌈H/s⌉, ⌈W/s⌉).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvisreason.models.backbones.aognet.layers import ConvNorm


@dataclass(frozen=True)
class Site:
    """The place of one node in a network.

    Attributes:
        spatial_norm: Builds the norm after a 3×3 convolution, which may be attentive.
        dropout: The stage's rate.
        bias: Convolutions have one.
    """

    in_channels: int
    out_channels: int
    stride: int
    norm: Callable[[int], nn.Module]
    spatial_norm: Callable[[int], nn.Module]
    dropout: float = 0.0
    bias: bool = False

    def conv(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, relu: bool = True
    ) -> ConvNorm:
        """Build a convolution and its norm."""
        norm = (self.norm if kernel == 1 else self.spatial_norm)(outputs)
        return ConvNorm(inputs, outputs, kernel, norm, stride=stride, bias=self.bias, relu=relu)


class Normal(nn.Module):
    """Version 1's 3×3 convolution, with dropout of single elements and no shortcut."""

    def __init__(self, site: Site) -> None:
        super().__init__()
        self.conv = site.conv(site.in_channels, site.out_channels, 3, site.stride)
        self.dropout = nn.Dropout(site.dropout)

    def forward(self, x: Tensor, shortcut: Tensor) -> Tensor:
        return self.dropout(self.conv(x))


class Bottleneck(nn.Module):
    """A residual bottleneck, with dropout of the branch's whole channels.

    Args:
        inner: Gives the inner width from the output's.
        project: The shortcut has a convolution even where it keeps its shape.
    """

    def __init__(self, site: Site, inner: Callable[[int], int], project: bool = False) -> None:
        super().__init__()
        inputs, width, outputs = site.in_channels, inner(site.out_channels), site.out_channels
        self.conv_norm_ac_1 = site.conv(inputs, width, 1)
        self.conv_norm_ac_2 = site.conv(width, width, 3, site.stride)
        self.conv_norm_3 = site.conv(width, outputs, 1, relu=False)
        self.shortcut = None
        if project or inputs != outputs or site.stride > 1:
            self.shortcut = site.conv(inputs, outputs, 1, site.stride, relu=False)
        self.dropout = site.dropout

    def forward(self, x: Tensor, shortcut: Tensor) -> Tensor:
        y = self.conv_norm_ac_2(self.conv_norm_ac_1(x))
        if self.shortcut is not None:
            shortcut = self.shortcut(shortcut)
        if not (self.training and self.dropout):
            return self.conv_norm_3(y, shortcut)
        y = self.conv_norm_3(y)
        kept = F.dropout2d(torch.ones_like(y[:, :, :1, :1]), self.dropout)
        return (y * kept).add_(shortcut).relu_()


def _quarter(channels: int) -> int:
    return max(channels // 4, 1)


OPERATIONS: dict[str, Callable[[Site], nn.Module]] = {
    "bottleneck": partial(Bottleneck, inner=lambda channels: max(4, (channels + 2) // 4)),
    "v1_normal": Normal,
    "v1_bottleneck": partial(Bottleneck, inner=_quarter),
    "v1_projected_bottleneck": partial(Bottleneck, inner=_quarter, project=True),
}
