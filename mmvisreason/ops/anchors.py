"""Anchor grids, built once for each shape of batch."""

from functools import lru_cache

import torch
from torch import Tensor

from mmvisreason.ops.transfer import constant


@lru_cache(maxsize=16)
def anchor_grid(
    shapes: tuple[tuple[int, int], ...],
    strides: tuple[tuple[int, int], ...],
    base_anchors: tuple[tuple[tuple[float, ...], ...], ...],
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """Repeat each level's A base anchors over its (height, width) cells, (x, y) strides apart.

    Returns:
        The (cells × A, 4) anchors, ordered by level, row, column and base anchor, and the
        (2, cells) x and y of each cell in pixels. Callers must not write to them.
    """
    anchors, origins = [], []
    for (height, width), (stride_x, stride_y), base in zip(
        shapes, strides, base_anchors, strict=True
    ):
        x = torch.arange(width, device=device) * float(stride_x)
        y = torch.arange(height, device=device) * float(stride_y)
        origins.append(torch.stack(torch.meshgrid(x, y, indexing="xy")).flatten(1))
        anchors.append((origins[-1].T.repeat(1, 2)[:, None] + constant(base, device)).flatten(0, 1))
    return torch.cat(anchors), torch.cat(origins, dim=1)
