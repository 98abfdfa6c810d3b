"""Aligned, average RoIAlign over a whole pyramid.

On a CPU it is one sparse matrix product: each bin is a weighted sum of the rows of the pyramid's
table under it, so every pixel is read once a bin, with all its channels side by side. A GPU runs
torchvision's kernel on each level. Compiled, one Triton kernel reads the table.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torchvision
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops import forms, ragged, transfer
from mmvisreason.ops.bins import Bins
from mmvisreason.ops.boxes import area
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.ops.sparse_product import SparseMatrix

_NOWHERE = (0.0, -1e4, -1e4, -1e4, -1e4)  # A RoI that reads zeros.


def roi_levels(boxes: Tensor, finest_scale: float, levels: int) -> Tensor:
    """Choose a level for (R, 4) boxes: 0 below twice `finest_scale`, then one more an octave."""
    octave = (area(boxes).sqrt() / finest_scale + 1e-6).log2()
    return octave.nan_to_num(0).clamp(0, levels - 1).long()


def _matrix(boxes: Tensor, maps: Tensor, size: int, ratio: int) -> SparseMatrix:
    """Return the matrix that pools the table.

    Args:
        boxes: (R, 4) in cells.
        maps: (R, 3) int32 first row, height and width of the map that each RoI reads.
    """
    device = boxes.device
    first_row, height, width = maps.unbind(1)
    bins = Bins.of(boxes, torch.stack([width, height], dim=1), size, ratio)
    low, extent = bins.footprint()
    columns, lines = extent[:, 0, None, :], extent[:, 1, :, None]
    lengths = (lines * columns).flatten()
    lines = lines.expand(-1, -1, size).flatten()
    line_count, entry_count, widest = transfer.read(
        torch.stack([lines.sum(), lengths.sum(), extent.max().long()])
    )

    # `axis_weights` holds `widest` weights for each RoI, axis and bin; `at` says where they start.
    edges = low[..., None] + torch.arange(widest + 1, device=device)
    axis_weights = bins.weight_before(edges).diff().flatten()
    at = torch.arange(low.numel(), dtype=torch.int32, device=device).view_as(low) * widest
    pitch = width[:, None, None]
    origin = first_row[:, None, None]
    corner = origin + low[:, 1, :, None] * pitch + low[:, 0, None, :]
    per_bin = torch.broadcast_tensors(corner, pitch, columns, at[:, 0, None, :], at[:, 1, :, None])

    # Bins unfold into lines of pixels, and lines into pixels.
    bag, y = ragged.expand(lines, line_count)
    corner, pitch, columns, at_x, at_y = (part.flatten().index_select(0, bag) for part in per_bin)
    line, x = ragged.expand(columns, entry_count)
    rows = (corner + y * pitch).index_select(0, line).add_(x)
    weights = axis_weights.index_select(0, at_y + y).index_select(0, line)
    weights *= axis_weights.index_select(0, at_x.index_select(0, line).add_(x))
    bounds = F.pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))
    return SparseMatrix(bag.index_select(0, line), rows, weights, bounds)


@torch.library.custom_op("mmvisreason::roi_align", mutates_args=())
def _pool(table: Tensor, boxes: Tensor, maps: Tensor, size: int, ratio: int) -> Tensor:
    return _matrix(boxes, maps, size, ratio).sum_rows(table)


@torch.library.custom_op("mmvisreason::roi_align_backward", mutates_args=())
def _spread(grad: Tensor, boxes: Tensor, maps: Tensor, size: int, ratio: int, rows: int) -> Tensor:
    return _matrix(boxes, maps, size, ratio).transposed(rows).sum_rows(grad)


@_pool.register_kernel("cuda")
def _(table: Tensor, boxes: Tensor, maps: Tensor, size: int, ratio: int) -> Tensor:
    from mmvisreason.ops import kernels

    return kernels.roi_align(table, boxes, maps, size, ratio)


@_spread.register_kernel("cuda")
def _(grad: Tensor, boxes: Tensor, maps: Tensor, size: int, ratio: int, rows: int) -> Tensor:
    from mmvisreason.ops import kernels

    return kernels.roi_align_backward(grad, boxes, maps, size, ratio, rows)


@_pool.register_fake
def _(table: Tensor, boxes: Tensor, maps: Tensor, size: int, ratio: int) -> Tensor:
    return table.new_empty(boxes.shape[0] * size * size, table.shape[1])


@_spread.register_fake
def _(grad: Tensor, boxes: Tensor, maps: Tensor, size: int, ratio: int, rows: int) -> Tensor:
    return grad.new_empty(rows, grad.shape[1])


def _remember(ctx: Any, inputs: tuple, output: Tensor) -> None:
    table, boxes, maps, size, ratio = inputs
    ctx.save_for_backward(boxes, maps)
    ctx.sizes = size, ratio, table.shape[0]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _spread(grad, *ctx.saved_tensors, *ctx.sizes), None, None, None, None


_pool.register_autograd(_backward, setup_context=_remember)


def _level_by_level(
    pyramid: Pyramid, rois: Tensor, levels: Tensor, strides: Sequence[int], size: int, ratio: int
) -> Tensor:
    """Give each level all RoIs, with those of the others moved away, so that no size is read."""
    numbers = transfer.constant(tuple(range(len(strides))), rois.device, torch.int64)
    nowhere = transfer.constant(_NOWHERE, rois.device)
    own = torch.where(numbers[:, None, None] == levels[:, None], rois, nowhere)
    own = own.to(pyramid.planes(0).dtype)
    total, *others = (
        torchvision.ops.roi_align(pyramid.planes(at), own[at], size, 1 / stride, ratio, True)
        for at, stride in enumerate(strides)
    )
    for other in others:
        total = total.add_(other)
    return total.to(pyramid.levels[0].dtype)


def roi_align(
    pyramid: Pyramid,
    rois: Tensor,
    levels: Tensor,
    strides: Sequence[int],
    size: int,
    sampling_ratio: int = 0,
) -> Tensor:
    """Pool RoIs into (R, C, size, size) features, with pixel centres at half-integers.

    Args:
        rois: (R, 5) float32 rows of image index and box.
        levels: (R,) level that each RoI reads.
        strides: Image pixels per cell, for each level.
        size: Bins along each side.
        sampling_ratio: Samples along each side of a bin; 0 takes one for each cell.
    """
    form = forms.of(rois)
    if form == "gpu":
        return _level_by_level(pyramid, rois, levels, strides, size, sampling_ratio)
    table, layout = pyramid.packed()
    if not len(rois):
        return table[:0, :, None, None].expand(-1, -1, size, size)
    first_row, height, width, _ = layout[levels].unbind(1)
    maps = torch.stack([first_row + rois[:, 0].int() * height * width, height, width], dim=1)
    scales = transfer.constant(tuple(1 / stride for stride in strides), rois.device)
    boxes = rois[:, 1:] * scales[levels, None]
    if form == "compiled":
        pooled = _pool(table, boxes, maps, size, sampling_ratio)
    else:
        pooled = _matrix(boxes, maps, size, sampling_ratio).times(table)
    return pooled.view(len(rois), size, size, -1).permute(0, 3, 1, 2)
