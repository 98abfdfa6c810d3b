"""A 3×3 convolution whose backward pass visits only the pixels that a gradient reaches."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops import forms, transfer
from mmvisreason.ops.linear import linear_backward
from mmvisreason.ops.pyramid import neighbours
from mmvisreason.ops.winograd import conv3x3

_MAX_DENSITY = 0.6  # Beyond this share of pixels, gathering costs more than it saves.
_CHUNKS = 8  # Keeps the gathered patches smaller than the map itself.


def _rows(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).reshape(-1, maps.shape[1])


class _SparseBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return conv3x3(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        x, weight = ctx.saved_tensors
        batch, channels, height, width = x.shape
        grad_rows = _rows(grad)
        touched = (grad_rows.amax(1) != 0) | (grad_rows.amin(1) != 0)
        reached = F.max_pool2d(touched.view(batch, height, width).float(), 3, 1, 1).flatten()
        count = transfer.read(reached.count_nonzero())
        if count > _MAX_DENSITY * len(reached):
            return torch.ops.aten.convolution_backward(
                grad, x, weight, [len(weight)], [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [True] * 3
            )

        # The gradient's patch around an input pixel gives both that pixel's gradient and its
        # share of the weights'. Beyond the border it reads a row that is known to be zero.
        pixels = reached.nonzero_static(size=count)
        steps, inside = neighbours(pixels % (height * width), height, width)
        around = torch.where(inside, pixels + steps, reached.argmin())
        kernel = weight.flip(2, 3).permute(2, 3, 0, 1).reshape(-1, channels)
        x_rows = _rows(x)
        grad_x = torch.zeros_like(x_rows)
        grad_kernel = torch.zeros_like(kernel, dtype=torch.promote_types(x.dtype, torch.float32))
        for own, near in zip(
            pixels.flatten().tensor_split(_CHUNKS), around.tensor_split(_CHUNKS), strict=True
        ):
            patches = grad_rows.index_select(0, near.flatten()).view(len(own), len(kernel))
            by_x, by_kernel = linear_backward(patches, x_rows.index_select(0, own), kernel)
            grad_x.index_put_((own,), by_x.to(x.dtype))
            grad_kernel += by_kernel
        return (
            grad_x.view(batch, height, width, channels).permute(0, 3, 1, 2),
            grad_kernel.view(3, 3, -1, channels).permute(2, 3, 0, 1).flip(2, 3),
            grad_rows.sum(0),
        )


def has_sparse_backward(x: Tensor) -> bool:
    """Tell whether skipping pixels pays. On a GPU, counting them costs more than it saves."""
    return forms.of(x) == "cpu"


def conv3x3_sparse_backward(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return `conv2d(x, weight, bias, padding=1)` in the precision of (B, C, H, W) `x`.

    The gradients are the dense ones.
    """
    return _SparseBackward.apply(x, weight.to(x.dtype), bias.to(x.dtype))
