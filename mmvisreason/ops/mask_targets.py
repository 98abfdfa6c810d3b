"""Mask R-CNN's training targets, from masks held as rectangles.

RoIAlign of a filled rectangle is the outer product of two short vectors, and the rectangles of
a mask are disjoint. A target is thus a small matrix product, and no bitmap is ever made.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from mmvisreason.ops import forms
from mmvisreason.ops.bins import Bins

_BLOCK = 32  # Rectangles in one product.
_BLOCKS_AT_ONCE = 4096


class MaskBlocks(NamedTuple):
    """The masks of G objects, as blocks of rectangles.

    Attributes:
        edges: (blocks, 2, 1, 2 × BLOCK) the first edges and then the last, along x and along y.
        spans: (G, 4) each mask's first block, its number of blocks, its image's width and height.
    """

    edges: Tensor
    spans: Tensor

    @classmethod
    def of(cls, masks: Sequence[np.ndarray], sizes: Sequence[Sequence[int]]) -> Self:
        """Pack each object's (K, 4) disjoint rectangles, and its image's size, on the host."""
        counts = np.array([-(-len(rects) // _BLOCK) for rects in masks])
        starts = counts.cumsum() - counts
        packed = np.zeros((max(counts.sum(), 1) * _BLOCK, 4), np.float32)
        for start, rects in zip(starts * _BLOCK, masks, strict=True):
            packed[start : start + len(rects)] = rects
        edges = packed.reshape(-1, _BLOCK, 2, 2).transpose(0, 3, 2, 1).reshape(-1, 2, 1, 2 * _BLOCK)
        spans = np.column_stack([starts, counts, sizes])
        return cls(torch.from_numpy(np.ascontiguousarray(edges)), torch.from_numpy(spans))


def mask_coverage(edges: Tensor, spans: Tensor, boxes: Tensor, size: int, blocks: int) -> Tensor:
    """Pool binary masks with adaptive RoIAlign.

    Args:
        edges: Of `MaskBlocks`.
        spans: (R, 4) its row for each RoI's mask.
        boxes: (R, 4) RoIs. They are clipped to their image.
        size: Bins along each side.
        blocks: At least the sum of the RoIs' numbers of blocks.

    Returns:
        The (R, size, size) share of each bin that the mask covers, float32.
    """
    first_block, counts, canvases = spans[:, 0], spans[:, 1], spans[:, 2:]
    ends, places = counts.cumsum(0), torch.arange(blocks, device=boxes.device)
    owners = torch.searchsorted(ends, places, right=True)  # R for a spare place.
    rois = owners.clamp(max=len(boxes) - 1)
    own_blocks = ((first_block + counts - ends)[rois] + places).clamp(max=len(edges) - 1)
    bins = Bins.of(boxes.clamp(min=0).minimum(canvases.repeat(1, 2)), canvases, size)
    coverage = boxes.new_zeros(len(boxes) + 1, size, size)
    step = max(blocks, 1) if forms.of(boxes) == "compiled" else _BLOCKS_AT_ONCE
    for start in range(0, blocks, step):
        part = slice(start, start + step)
        weights = bins.select(rois[part]).weight_before(edges[own_blocks[part]])
        before, through = weights.chunk(2, dim=-1)
        across, down = (through - before).unbind(1)
        with torch.autocast(boxes.device.type, enabled=False):
            coverage.index_add_(0, owners[part], torch.bmm(down, across.mT))
    return coverage[:-1]
