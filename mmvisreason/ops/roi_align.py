"""RoIAlign over a whole pyramid as one sparse matrix product on channels-last rows.

Each bin is a weighted sum of the rows of `Pyramid.table` under it, which is what
`embedding_bag` computes. Every pixel is read once a bin, with all its channels side by side and
in the features' own precision. The backward pass is the transposed product, so it needs no
atomic additions and is deterministic.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops import ragged, transfer
from mmvisreason.ops.bins import Bins
from mmvisreason.ops.boxes import area
from mmvisreason.ops.pyramid import Pyramid


def _sum_rows(table: Tensor, rows: Tensor, weights: Tensor, bounds: Tensor) -> Tensor:
    return F.embedding_bag(
        rows,
        table.detach(),
        bounds,
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )


class _SparseProduct(torch.autograd.Function):
    """Multiplies a table by a matrix with `weights` at (`bags`, `rows`), sorted by bag."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, bags: Tensor, rows: Tensor, weights: Tensor, bounds: Tensor
    ) -> Tensor:
        ctx.save_for_backward(bags, rows, weights)
        ctx.table_rows = len(table)
        return _sum_rows(table, rows, weights, bounds)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        bags, rows, weights = ctx.saved_tensors
        rows, order = rows.sort(stable=True)
        every_row = torch.arange(ctx.table_rows + 1, dtype=rows.dtype, device=rows.device)
        bounds = torch.searchsorted(rows, every_row, out_int32=True)
        bags, weights = bags.index_select(0, order), weights.index_select(0, order)
        return _sum_rows(grad.contiguous(), bags, weights, bounds), None, None, None, None


def roi_levels(boxes: Tensor, finest_scale: float, levels: int) -> Tensor:
    """Choose a level for (R, 4) boxes: 0 below twice `finest_scale`, then one more an octave."""
    octave = (area(boxes).sqrt() / finest_scale + 1e-6).log2().floor()
    return octave.nan_to_num(0).clamp(0, levels - 1).long()


def roi_align(
    pyramid: Pyramid,
    rois: Tensor,
    levels: Tensor,
    strides: Sequence[int],
    size: int,
    sampling_ratio: int = 0,
) -> Tensor:
    """Average-pool RoIs, with pixel centres at half-integers. The host waits once.

    Args:
        rois: (R, 5) float32 rows of image index and box.
        levels: (R,) level that each RoI reads.
        strides: Image pixels per cell, for each level.
        size: Bins along each side.
        sampling_ratio: Samples along each side of a bin; 0 takes one for each cell.

    Returns:
        (R, C, size, size) features, channels-last.
    """
    table = pyramid.table
    if not len(rois):
        return table[:0, :, None, None].expand(-1, -1, size, size)
    first_row, height, width, _ = pyramid.layout[levels].unbind(1)
    scale = transfer.constant(tuple(1 / stride for stride in strides), table.device)[levels, None]
    bins = Bins.of(rois[:, 1:] * scale, torch.stack([width, height], dim=1), size, sampling_ratio)
    low, extent = bins.footprint()
    columns, lines = extent[:, 0, None, :], extent[:, 1, :, None]
    lengths = (lines * columns).flatten()
    lines = lines.expand(-1, -1, size).flatten()
    line_count, entry_count, widest = transfer.read(lines.sum(), lengths.sum(), extent.max().long())

    # `axis_weights` holds `widest` weights for each RoI, axis and bin; `at` says where they start.
    edges = low[..., None] + torch.arange(widest + 1, device=table.device)
    axis_weights = bins.weight_before(edges).diff().flatten()
    at = torch.arange(low.numel(), dtype=torch.int32, device=table.device).view_as(low) * widest
    pitch = width[:, None, None]
    origin = (first_row + rois[:, 0].int() * height * width)[:, None, None]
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
    pooled = _SparseProduct.apply(
        table, bag.index_select(0, line), rows, weights.to(table.dtype), bounds
    )
    return pooled.view(len(rois), size, size, -1).permute(0, 3, 1, 2)
