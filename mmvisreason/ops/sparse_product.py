"""A sparse matrix times a dense table, without a host wait and the same on every run.

The matrix holds `weights` at (`bags`, `rows`), so each bag is a weighted sum of the table's rows,
which is what `embedding_bag` computes. The backward pass is the transposed product, so it needs
no atomic additions.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def _sum_rows(table: Tensor, rows: Tensor, weights: Tensor, bounds: Tensor) -> Tensor:
    return F.embedding_bag(
        rows,
        table.detach().contiguous(),
        bounds,
        mode="sum",
        per_sample_weights=weights.to(table.dtype),
        include_last_offset=True,
    )


class SparseMatrix:
    """Entries sorted by bag, with int32 indices.

    Args:
        bounds: (bags + 1,) where each bag's entries start.
    """

    def __init__(self, bags: Tensor, rows: Tensor, weights: Tensor, bounds: Tensor) -> None:
        self.bags, self.rows, self.weights, self.bounds = bags, rows, weights, bounds
        self._transposed: SparseMatrix | None = None

    @classmethod
    def of(cls, bags: Tensor, rows: Tensor, weights: Tensor, count: int) -> "SparseMatrix":
        """Sort the entries of a matrix with `count` bags."""
        bags, order = bags.sort(stable=True)
        every_bag = torch.arange(count + 1, dtype=bags.dtype, device=bags.device)
        bounds = torch.searchsorted(bags, every_bag, out_int32=True)
        return cls(bags, rows.index_select(0, order), weights.index_select(0, order), bounds)

    def transposed(self, rows: int) -> "SparseMatrix":
        """Return the matrix that leads back to a table of so many `rows`. It is sorted once."""
        if self._transposed is None or len(self._transposed.bounds) != rows + 1:
            self._transposed = SparseMatrix.of(self.rows, self.bags, self.weights, rows)
        return self._transposed

    def sum_rows(self, table: Tensor) -> Tensor:
        """Map an (N, D) `table` to (bags, D), without a gradient."""
        return _sum_rows(table, self.rows, self.weights, self.bounds)

    def times(self, table: Tensor) -> Tensor:
        """Return `sum_rows`, with a gradient for the `table`."""
        if not (table.requires_grad and torch.is_grad_enabled()):
            return self.sum_rows(table)
        back = self.transposed(len(table))
        return _Product.apply(
            table, self.rows, self.weights, self.bounds, back.rows, back.weights, back.bounds
        )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, *matrices: Tensor) -> Tensor:
        ctx.save_for_backward(*matrices[3:])
        return _sum_rows(table, *matrices[:3])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _sum_rows(grad, *ctx.saved_tensors), *[None] * 6
