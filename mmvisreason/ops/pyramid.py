"""A feature pyramid in one block of memory, so that one look-up serves every level and image."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor

from mmvisreason.ops import transfer


def neighbours(cell: Tensor, height: Tensor | int, width: Tensor | int) -> tuple[Tensor, Tensor]:
    """Find the 3×3 cells around (N, 1) row-major `cell` numbers in maps of the given size.

    Returns:
        The (N, 9) steps from each cell's number to its neighbours', and the (N, 9) mask of the
        neighbours that lie inside the map.
    """
    tap = torch.arange(9, device=cell.device)
    down, right = tap // 3 - 1, tap % 3 - 1
    y, x = cell // width + down, cell % width + right
    return down * width + right, (y >= 0) & (y < height) & (x >= 0) & (x < width)


class Pyramid(tuple[Tensor, ...]):
    """The usual tuple of (B, C, H, W) levels, as channels-last views of one table.

    Attributes:
        table: (rows, C) features, ordered by level, image, row and column.
        layout: (levels, 4) int32. For each level: its first row in the table, its height, its
            width, and the number of cells that an image has on the levels before it.
    """

    table: Tensor
    layout: Tensor

    @classmethod
    def of(cls, levels: Sequence[Tensor]) -> Self:
        """Pack `levels`, unless they are packed already."""
        if isinstance(levels, cls):
            return levels
        batch, channels = levels[0].shape[:2]
        shapes = [tuple(level.shape[2:]) for level in levels]
        cells = [height * width for height, width in shapes]
        table = torch.cat([level.permute(0, 2, 3, 1).reshape(-1, channels) for level in levels])
        parts = table.split([batch * count for count in cells])
        pyramid = cls(
            part.view(batch, *shape, channels).permute(0, 3, 1, 2)
            for part, shape in zip(parts, shapes, strict=True)
        )
        starts = accumulate(cells[:-1], initial=0)
        layout = [(batch * n, *shape, n) for n, shape in zip(starts, shapes, strict=True)]
        pyramid.table = table
        pyramid.layout = transfer.upload(layout, table.device, torch.int32)
        return pyramid

    def patches(self, cells: Tensor) -> Tensor:
        """Return the zero-padded (B, S, 9 × C) 3×3 patches around (B, S) cells.

        Cells are numbered within their image, by level, row and column.
        """
        cell = cells.reshape(-1, 1)
        image = torch.arange(len(cell), device=cell.device)[:, None] // cells.shape[1]
        level = (cell >= self.layout[1:, 3]).sum(1)
        first_row, height, width, first_cell = self.layout[level].split(1, dim=1)
        cell = cell - first_cell
        steps, inside = neighbours(cell, height, width)
        rows = first_row + image * height * width + cell + steps * inside
        patches = self.table.index_select(0, rows.flatten()) * inside.view(-1, 1)
        return patches.view(*cells.shape, -1)
