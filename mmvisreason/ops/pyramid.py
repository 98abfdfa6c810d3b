"""A feature pyramid in one block of memory, so that one look-up serves every level and image."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmvisreason.ops import transfer

_TAPS = ((-1, -1, -1, 0, 0, 0, 1, 1, 1), (-1, 0, 1) * 3)  # Down, and to the right.


def neighbours(cell: Tensor, height: Tensor | int, width: Tensor | int) -> tuple[Tensor, Tensor]:
    """Find the 3×3 cells around (N, 1) row-major `cell` numbers in maps of the given size.

    Returns:
        The (N, 9) steps from each cell's number to its neighbours', and the (N, 9) mask of the
        neighbours that lie inside the map.
    """
    down, right = transfer.constant(_TAPS, cell.device, torch.int64).unbind()
    y, x = cell // width + down, cell % width + right
    return down * width + right, (y.minimum(x) >= 0) & (y < height) & (x < width)


class Pyramid:
    """The (B, C, H, W) `levels` of a batch, and the copies of them that operations read.

    Each copy is made when it is first needed. Compiled operations read only `packed`.

    Args:
        packed: The result of `packed`, where the levels themselves are not at hand.
    """

    def __init__(
        self, levels: Sequence[Tensor], packed: tuple[Tensor, Tensor] | None = None
    ) -> None:
        self.levels, self._packed = tuple(levels), packed
        self._planes: dict[int, Tensor] = {}
        self._with_grad = torch.is_grad_enabled()  # A copy serves later readers too.

    def packed(self) -> tuple[Tensor, Tensor]:
        """Return the table and its layout.

        The (rows, C) table is ordered by level, image, row and column. The (levels, 4) int32 layout
        gives each level's first row in the table, its height, its width, and the number of cells
        that an image has on the levels before it.
        """
        if self._packed is None:
            layout, cells = [], 0
            for batch, _, height, width in (level.shape for level in self.levels):
                layout.append((batch * cells, height, width, cells))
                cells += height * width
            with torch.set_grad_enabled(self._with_grad):
                table = torch.cat(
                    [level.permute(0, 2, 3, 1).flatten(0, 2) for level in self.levels]
                )
            self._packed = table, transfer.constant(tuple(layout), table.device, torch.int32)
        return self._packed

    def planes(self, level: int) -> Tensor:
        """Return a level as torchvision's kernels take it: NCHW, and in float32 or more."""
        if level not in self._planes:
            maps = self.levels[level]
            dtype = torch.promote_types(maps.dtype, torch.float32)
            with torch.set_grad_enabled(self._with_grad):
                self._planes[level] = maps.to(dtype, memory_format=torch.contiguous_format)
        return self._planes[level]

    def patches(self, cells: Tensor) -> Tensor:
        """Return the zero-padded (B, S, 9 × C) 3×3 patches around (B, S) cells.

        Cells are numbered within their image, by level, row and column.
        """
        table, layout = self.packed()
        cell = cells[..., None]
        image = torch.arange(len(cells), device=cells.device)[:, None, None]
        level = (cell >= layout[1:, 3]).sum(2)
        first_row, height, width, first_cell = layout[level].split(1, dim=2)
        cell = cell - first_cell
        steps, inside = neighbours(cell, height, width)
        rows = torch.addcmul(cell + first_row, image, height * width) + steps * inside
        patches = table.index_select(0, rows.flatten()) * inside.view(-1, 1)
        return patches.view(*cells.shape, -1)
