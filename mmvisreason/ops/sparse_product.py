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
        per_sample_weights=weights,
        include_last_offset=True,
    )


def by_bag(bags: Tensor, rows: Tensor, weights: Tensor, count: int) -> tuple[Tensor, ...]:
    """Sort the entries of a matrix with `count` bags, and add the bags' (count + 1,) bounds."""
    bags, order = bags.sort(stable=True)
    every_bag = torch.arange(count + 1, dtype=bags.dtype, device=bags.device)
    bounds = torch.searchsorted(bags, every_bag, out_int32=True)
    return bags, rows.index_select(0, order), weights.index_select(0, order), bounds


class _SparseProduct(torch.autograd.Function):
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
        _, *transposed = by_bag(rows, bags, weights, ctx.table_rows)
        return _sum_rows(grad, *transposed), None, None, None, None


def sparse_product(
    table: Tensor, bags: Tensor, rows: Tensor, weights: Tensor, bounds: Tensor
) -> Tensor:
    """Map an (N, D) `table` to (bags, D). Indices are int32, and entries are sorted by bag."""
    return _SparseProduct.apply(table, bags, rows, weights.to(table.dtype), bounds)
