"""Lists of tensors of unequal length, held in one tensor."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmvisreason.ops import transfer


def pad(items: Sequence[Tensor]) -> Tensor:
    """Stack B tensors (n, ...) as (B, N, ...), filled up with zeros. N is at least 1."""
    filler = items[0].new_zeros(1, *items[0].shape[1:])
    return pad_sequence([*items, filler], batch_first=True)[:-1]


def pad_with_mask(items: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return `pad(items)`, and the (B, N) mask of the entries that are not padding."""
    padded = pad(items)
    lengths = transfer.upload([len(item) for item in items], padded.device)
    return padded, torch.arange(padded.shape[1], device=padded.device) < lengths[:, None]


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
