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
    count = matches.shape[1]
    keys = random_keys(matches)
    drawn, positives = torch.where(matches >= 0, keys, -1).topk(min(max_positives, count))
    keys = torch.where(matches == NEGATIVE, keys, -1)
    keys.scatter_(1, positives, torch.where(drawn >= 0, 2, keys.gather(1, positives)))
    drawn, index = keys.topk(min(size, count))
    return index, matches.gather(1, index).masked_fill_(drawn < 0, IGNORED)
