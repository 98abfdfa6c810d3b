"""mmdet's random sampling, with a result of fixed size that never leaves the device."""

import torch
from torch import Tensor

from mmvisreason.ops.assign import IGNORED, NEGATIVE


def random_keys(matches: Tensor) -> Tensor:
    """Draw a priority in [0, 1) for each prior. The highest are sampled."""
    return torch.rand(matches.shape, device=matches.device)


def sample(matches: Tensor, size: int, max_positives: int) -> tuple[Tensor, Tensor]:
    """Draw up to `max_positives` positives an image, then negatives up to `size` in all.

    Args:
        matches: (B, N) result of `assign`.

    Returns:
        (B, S) indices of priors, positives first, and their (B, S) matches. S is the lesser of
        `size` and N. Slots that an image cannot fill are `IGNORED`.
    """
    kinds = torch.stack([matches >= 0, matches == NEGATIVE], dim=1)
    size = min(size, matches.shape[1])
    keys, index = torch.where(kinds, random_keys(matches)[:, None], -2.0).topk(size)
    # The positives that may be drawn, and then the negatives, close up over the empty slots.
    keys, order = torch.cat([keys[:, 0, :max_positives] + 1, keys[:, 1]], dim=1).topk(size)
    index = torch.cat([index[:, 0, :max_positives], index[:, 1]], dim=1).gather(1, order)
    return index, matches.gather(1, index).masked_fill_(keys < 0, IGNORED)
