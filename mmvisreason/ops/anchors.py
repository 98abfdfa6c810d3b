"""Anchor grids, in one launch a level. Nothing is kept, as a run meets many shapes of batch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmvisreason.ops.transfer import constant


def anchor_grid(
    shapes: Sequence[Sequence[int]],
    strides: Sequence[Sequence[int]],
    base_anchors: tuple[tuple[tuple[float, ...], ...], ...],
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """Repeat each level's A base anchors over its (height, width) cells, (x, y) strides apart.

    Returns:
        The (N, 4) anchors, ordered by level, row, column and base anchor, and the (N, 2) x and y
        of their cells in pixels. In memory, one coordinate follows another.
    """
    # Six rows: the box, and then the cell.
    bases = tuple(
        tuple(zip(*((*box, 0.0, 0.0) for box in own), strict=True)) for own in base_anchors
    )
    pitches = tuple(((x, 0) * 3, (0, y) * 3) for x, y in strides)
    steps = torch.arange(max(max(shape) for shape in shapes), dtype=torch.float32, device=device)
    across, down = (constant(pitches, device)[..., None] * steps).unbind(1)
    columns = across[..., None] + constant(bases, device)[:, :, None]
    levels = [
        (columns[level, :, None, :width] + down[level, :, :height, None, None]).flatten(1)
        for level, (height, width) in enumerate(shapes)
    ]
    grid = torch.cat(levels, dim=1).T
    return grid[:, :4], grid[:, 4:]
