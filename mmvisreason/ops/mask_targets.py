"""Mask R-CNN's training targets, from masks held as rectangles.

RoIAlign of a filled rectangle is the outer product of two short vectors, and the rectangles of
a mask are disjoint. A target is thus a small matrix product, and no bitmap is ever made.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmvisreason.ops import ragged, transfer
from mmvisreason.ops.bins import Bins

_BLOCK = 32  # Rectangles in one product.
_BLOCKS_AT_ONCE = 4096


def _in_blocks(masks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return (blocks, 2, 1, 2 × BLOCK) edges, and each mask's first block and number of blocks."""
    counts = np.array([max(1, -(-len(rects) // _BLOCK)) for rects in masks])
    starts = counts.cumsum() - counts
    packed = np.zeros((counts.sum() * _BLOCK, 4), np.float32)
    for start, rects in zip(starts * _BLOCK, masks, strict=True):
        packed[start : start + len(rects)] = rects
    edges = packed.reshape(-1, _BLOCK, 2, 2).transpose(0, 3, 2, 1).reshape(-1, 2, 1, 2 * _BLOCK)
    return np.ascontiguousarray(edges), np.stack([starts, counts], axis=1)


def mask_coverage(
    masks: Sequence[np.ndarray], boxes: Tensor, owners: Tensor, canvases: Tensor, size: int
) -> Tensor:
    """Pool binary masks with adaptive RoIAlign. The host waits once.

    Args:
        masks: Each object's (K, 4) disjoint rectangles.
        boxes: (R, 4) RoIs. They are clipped to their canvas.
        owners: (R,) index of each RoI's mask.
        canvases: (R, 2) width and height of the image that the mask lies on.
        size: Bins along each side.

    Returns:
        The (R, size, size) share of each bin that the mask covers, float32.
    """
    coverage = boxes.new_zeros(len(boxes), size, size)
    if not len(boxes):
        return coverage
    edges, spans = (transfer.upload(part, boxes.device) for part in _in_blocks(masks))
    first_block, block_counts = spans[owners].unbind(1)
    roi, place = ragged.expand(block_counts.contiguous(), *transfer.read(block_counts.sum()))
    blocks = first_block[roi] + place
    bins = Bins.of(boxes.clamp(min=0).minimum(canvases.repeat(1, 2)), canvases, size)
    for rois, block in zip(roi.split(_BLOCKS_AT_ONCE), blocks.split(_BLOCKS_AT_ONCE), strict=True):
        before, through = bins.select(rois).weight_before(edges[block]).chunk(2, dim=-1)
        across, down = (through - before).unbind(1)
        # Autocast leaves a product with `out` in float32.
        shares = torch.bmm(down, across.mT, out=boxes.new_empty(len(rois), size, size))
        coverage.index_add_(0, rois, shares)
    return coverage
