"""Lists of tensors of unequal length, held in one tensor."""

from collections.abc import Sequence

import torch
from torch import Tensor


def pad(items: Sequence[Tensor], length: int = 1, value: float = 0) -> Tensor:
    """Stack B tensors (n, ...) as (B, N, ...), filled up with `value`. N is at least `length`."""
    first = items[0]
    padded = first.new_full((len(items), max(length, *map(len, items)), *first.shape[1:]), value)
    for row, item in enumerate(items):
        padded[row, : len(item)] = item
    return padded


def mask_of(lengths: Sequence[int], length: int) -> Tensor:
    """Return the (B, `length`) mask of the entries that are not padding, on the host."""
    return torch.arange(length) < torch.tensor(lengths)[:, None]


def marked_first(marks: Tensor, count: int) -> Tensor:
    """Return the first `count` places of (..., N) `marks`: the true ones in order, then others."""
    return marks.byte().argsort(dim=-1, descending=True, stable=True)[..., :count]


def take(values: Tensor, index: Tensor) -> Tensor:
    """Pick from each row of (B, N, D) `values` its (B, K) `index`, giving (B, K, D)."""
    return values.gather(1, index[..., None].expand(-1, -1, values.shape[2]))


def expand(lengths: Tensor, total: int) -> tuple[Tensor, Tensor]:
    """Lay segments of (S,) `lengths`, which sum to `total`, end to end.

    Returns:
        For each of the `total` elements, its segment and its place in that segment.
    """
    segment = torch.repeat_interleave(lengths, output_size=total)
    starts = lengths.cumsum(0, dtype=lengths.dtype) - lengths
    place = torch.arange(total, dtype=lengths.dtype, device=lengths.device)
    return segment, place.sub_(starts.index_select(0, segment))
