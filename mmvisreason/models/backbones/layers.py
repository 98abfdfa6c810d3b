"""Small pieces that several backbones share. `torch.fx` can trace them all."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_NARROW = 16  # Channels.


class _NarrowProjection(nn.Conv2d):
    """A strided 1×1 convolution that subsamples first.

    On few channels in channels-last, oneDNN overruns a buffer in the strided backward pass.
    """

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x[:, :, :: self.stride[0], :: self.stride[1]], self.weight, self.bias)


def make_conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = False
) -> nn.Conv2d:
    """Build a convolution from (N, inputs, H, W) to (N, outputs, ⌈H/stride⌉, ⌈W/stride⌉)."""
    narrow = kernel == 1 and stride > 1 and inputs < _NARROW
    kind = _NarrowProjection if narrow else nn.Conv2d
    return kind(inputs, outputs, kernel, stride, kernel // 2, bias=bias)


def join(x: Tensor, side: Tensor | None, channels: int) -> Tensor:
    """Return [x, side] for an (N, `channels`, H, W) `side`. None stands for zeros."""
    if not channels:
        return x
    return F.pad(x, (0, 0, 0, 0, 0, channels)) if side is None else torch.cat([x, side], 1)


def shrink(x: Tensor, stride: int) -> Tensor:
    """Average (N, C, H, W) `x` over blocks of `stride` pixels a side, keeping partial ones."""
    if not torch.compiler.is_compiling():
        return F.avg_pool2d(x, stride, ceil_mode=True)
    # Inductor's `ceil_mode` has a wrong gradient on odd maps, so whole blocks are pooled.
    padding = (0, -x.shape[3] % stride, 0, -x.shape[2] % stride)
    sums, counts = (
        F.avg_pool2d(F.pad(y, padding), stride) for y in (x, torch.ones_like(x[:1, :1]))
    )
    return sums / counts
