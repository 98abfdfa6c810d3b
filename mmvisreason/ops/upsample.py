"""The top-down step of a feature pyramid, without the enlarged map.

That map costs a pass over memory, and CUDA's autocast would make it, and the sum, float32.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


class _AddDoubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fine: Tensor, coarse: Tensor) -> Tensor:
        batch, channels, height, width = coarse.shape
        blocks = fine.permute(0, 2, 3, 1).reshape(batch, height, 2, width, 2, channels)
        total = blocks + coarse.permute(0, 2, 3, 1)[:, :, None, :, None]
        return total.reshape(batch, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        # Pooling is many times faster than autograd's sum over two strided dimensions.
        return grad, F.avg_pool2d(grad, 2, divisor_override=1)


def add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add `coarse`, enlarged by nearest neighbours, to (B, C, H, W) `fine`."""
    if fine.shape[2:] == (2 * coarse.shape[2], 2 * coarse.shape[3]):
        return _AddDoubled.apply(fine, coarse)
    return fine + F.interpolate(coarse, size=fine.shape[2:]).to(fine.dtype)
