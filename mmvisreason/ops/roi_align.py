"""RoIAlign over a whole pyramid as one sparse matrix product on channels-last rows.

Each bin is a weighted sum of the rows of `Pyramid.table` under it. Every pixel is read once a bin,
with all its channels side by side and in the features' own precision.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops import ragged, transfer
from mmvisreason.ops.bins import Bins
from mmvisreason.ops.boxes import area
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.ops.sparse_product import sparse_product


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
    pooled = sparse_product(table, bag.index_select(0, line), rows, weights, bounds)
    return pooled.view(len(rois), size, size, -1).permute(0, 3, 1, 2)
