"""Fold batch norms into convolutions, and cast weights: one layer, or many in a few launches.

Folding is differentiable, so a norm's weight and bias still train. It scales the small kernel in
place of the large output, which then need not be kept for the backward pass.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mmvisreason.ops import transfer

ROW = 32  # Values that share one look-up of their channel's scale, where the kernels allow it.
_ALIGNMENT = 64  # Values. Tensor cores need aligned weights.


class Norm(NamedTuple):
    """The (C,) tensors of a batch norm that runs on its running statistics."""

    weight: Tensor
    bias: Tensor
    mean: Tensor
    variance: Tensor


def fold(weight: Tensor, bias: Tensor | None, norm: Norm, eps: float) -> tuple[Tensor, Tensor]:
    """Return the (C, ...) kernel and the (C,) bias of a convolution followed by `norm`."""
    scale = norm.weight * torch.rsqrt(norm.variance + eps)
    shift = norm.mean if bias is None else norm.mean - bias
    return weight * scale.view(-1, 1, 1, 1), norm.bias - shift * scale


class _Packing:
    """Where each of several tensors lies in one flat buffer. They keep their memory layouts."""

    def __init__(self, layouts: tuple[tuple[torch.Size, tuple[int, ...]], ...]) -> None:
        sizes = (-(-shape.numel() // _ALIGNMENT) * _ALIGNMENT for shape, _ in layouts)
        *starts, self.size = accumulate(sizes, initial=0)
        self.is_tight = self.size == sum(shape.numel() for shape, _ in layouts)
        self.places = [(*layout, start) for layout, start in zip(layouts, starts, strict=True)]

    def views(self, flat: Tensor) -> list[Tensor]:
        return [flat.as_strided(*place) for place in self.places]

    def pack(
        self, tensors: Sequence[Tensor | None], like: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, list[Tensor | None]]:
        """Copy `tensors` into a new buffer. Return it, and its views; None stands for zeros."""
        whole = self.is_tight and all(tensor is not None for tensor in tensors)
        flat = (like.new_empty if whole else like.new_zeros)(self.size, dtype=dtype)
        views = [
            None if tensor is None else flat.as_strided(*place)
            for tensor, place in zip(tensors, self.places, strict=True)
        ]
        if targets := [view for view in views if view is not None]:
            torch._foreach_copy_(targets, [tensor for tensor in tensors if tensor is not None])
        return flat, views


_packing = lru_cache(maxsize=64)(_Packing)


def _packing_of(tensors: Sequence[Tensor]) -> _Packing:
    return _packing(tuple((tensor.shape, tensor.stride()) for tensor in tensors))


class _CastTogether(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, *tensors: Tensor) -> tuple:
        ctx.set_materialize_grads(False)
        ctx.packing, ctx.like = _packing_of(tensors), tensors[0]
        return tuple(ctx.packing.pack(tensors, ctx.like, dtype)[1])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor | None) -> tuple:
        return None, *ctx.packing.pack(grads, ctx.like, ctx.like.dtype)[1]


def cast_together(tensors: Sequence[Tensor], dtype: torch.dtype) -> tuple[Tensor, ...]:
    """Return dense `tensors` of one type as `dtype`, with one launch in each direction."""
    return _CastTogether.apply(dtype, *tensors)


@lru_cache(maxsize=64)
def _channel_of_rows(kernels: _Packing, device: torch.device) -> Tensor:
    """Cut the packed kernels into rows within one channel, and number the channels through.

    Rows of padding, which hold zeros, count as channel 0.
    """
    row = math.gcd(ROW, *(shape[1:].numel() for shape, _, _ in kernels.places))
    channels, first = np.zeros(kernels.size // row, np.int32), 0
    for shape, _, start in kernels.places:
        own = np.arange(first, first := first + shape[0]).repeat(shape[1:].numel() // row)
        channels[start // row :][: len(own)] = own
    with torch.inference_mode(False):
        return transfer.upload(channels, device)


class _FoldTogether(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, dtype: torch.dtype, eps: float, fixed: list[Tensor], *tensors: Tensor
    ) -> tuple:
        """Take the norms' means and variances, and then the kernels, weights and biases."""
        ctx.set_materialize_grads(False)
        count, like = len(tensors) // 3, tensors[0]
        ctx.kernels = kernels = _packing_of(tensors[:count])
        ctx.widths = [place[0][0] for place in kernels.places]
        channel = _channel_of_rows(kernels, like.device)
        rows = kernels.pack(tensors[:count], like, like.dtype)[0].view(len(channel), -1)
        weight, bias, mean, variance = torch.cat([*tensors[count:], *fixed]).view(4, -1)
        inverse = variance.add_(eps).rsqrt_()
        row_scale = weight.mul_(inverse).index_select(0, channel)[:, None]
        folded = torch.mul(rows, row_scale, out=torch.empty_like(rows, dtype=dtype))
        shift = torch.addcmul(bias, mean, weight, value=-1, out=torch.empty_like(bias, dtype=dtype))
        ctx.save_for_backward(rows, row_scale, channel, mean, inverse)
        return *kernels.views(folded), *shift.split_with_sizes(ctx.widths)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Any) -> tuple:
        rows, row_scale, channel, mean, inverse = ctx.saved_tensors
        count = len(grads) // 2
        by_rows, by_kernels = ctx.kernels.pack(grads[:count], rows, rows.dtype)
        by_rows = by_rows.view_as(rows)
        by_norms: list[Any] = [None] * (2 * count)
        if any(ctx.needs_input_grad[3 + count :]):
            shifts = zip(grads[count:], ctx.widths, strict=True)
            by_bias = torch.cat([mean.new_zeros(n) if own is None else own for own, n in shifts])
            by_bias = by_bias.to(rows.dtype)
            by_weight = (by_bias * mean).neg_().index_add_(0, channel, (by_rows * rows).sum(1))
            parts = (x.split_with_sizes(ctx.widths) for x in (by_weight.mul_(inverse), by_bias))
            used = zip(chain(*parts), grads[count:] * 2, strict=True)
            by_norms = [None if grad is None else part for part, grad in used]
        by_rows.mul_(row_scale)
        return None, None, None, *by_kernels, *by_norms


def fold_together(
    weights: Sequence[Tensor], norms: Sequence[Norm], eps: float, dtype: torch.dtype
) -> list[tuple[Tensor, Tensor]]:
    """Return `fold` of each of these convolutions without a bias, as `dtype`.

    The kernels are dense, with their output channel outermost in memory.
    """
    scales, biases, means, variances = zip(*norms, strict=True)
    results = _FoldTogether.apply(dtype, eps, [*means, *variances], *weights, *scales, *biases)
    return list(zip(results[: len(weights)], results[len(weights) :], strict=True))
