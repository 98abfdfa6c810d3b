"""mmdet's max-IoU assignment, for a whole batch and in bounded memory."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from mmvisreason.ops import boxes, ragged

NEGATIVE = -1
IGNORED = -2

_OBJECTS_AT_ONCE = 100
_PAIRS_AT_ONCE = 2**26


def _image_groups(priors: Tensor) -> Iterator[slice]:
    size = max(1, _PAIRS_AT_ONCE // (_OBJECTS_AT_ONCE * priors.shape[1]))
    return (slice(start, start + size) for start in range(0, len(priors), size))


def in_crowds(priors: Tensor, crowds: Sequence[Tensor], threshold: float) -> Tensor:
    """Mark (B, N) the (B, N, 4) priors with over `threshold` of their area in one crowd box."""
    inside = torch.zeros_like(priors[..., 0], dtype=torch.bool)
    for group in _image_groups(priors):
        for chunk in ragged.pad(crowds[group]).split(_OBJECTS_AT_ONCE, dim=1):
            inside[group] |= boxes.covered_share(chunk, priors[group]).amax(1) > threshold
    return inside


def assign(
    priors: Tensor,
    valid: Tensor,
    objects: Sequence[Tensor],
    positive_iou: float,
    negative_iou: float,
    low_quality_iou: float | None,
) -> Tensor:
    """Match priors to objects.

    Args:
        priors: (B, N, 4) anchors or proposals.
        valid: (B, N) mask of the priors that take part.
        objects: Each image's (G, 4) boxes.
        positive_iou: From this IoU on, a prior belongs to its best object; in a tie, the first.
        negative_iou: Below this IoU with every object, a prior is background.
        low_quality_iou: From this IoU on, an object also claims its own best priors, and a later
            object overrides an earlier one. None turns that off.

    Returns:
        (B, N) indices of objects, or `NEGATIVE`, or `IGNORED`.
    """
    priors = torch.where(valid[..., None], priors, 0)  # An empty box overlaps nothing.
    matches = [
        _assign_group(priors[group], objects[group], positive_iou, negative_iou, low_quality_iou)
        for group in _image_groups(priors)
    ]
    return torch.cat(matches).masked_fill_(~valid, IGNORED)


def _assign_group(
    priors: Tensor,
    objects: Sequence[Tensor],
    positive_iou: float,
    negative_iou: float,
    low_quality_iou: float | None,
) -> Tensor:
    padded, real = ragged.pad_with_mask(objects)
    # Objects count from 1 here, which leaves 0 for none and lets a maximum choose among them.
    numbers = torch.arange(1, padded.shape[1] + 1, dtype=torch.float32, device=priors.device)
    best_iou = priors.new_full(priors.shape[:2], -1)
    best = torch.zeros_like(best_iou)
    claimed = torch.zeros_like(best_iou)
    for start in range(0, padded.shape[1], _OBJECTS_AT_ONCE):
        chunk = slice(start, start + _OBJECTS_AT_ONCE)
        iou = boxes.iou(padded[:, chunk], priors)
        if low_quality_iou is not None:
            top = iou.amax(2)
            claims = numbers[chunk] * (real[:, chunk] & (top >= low_quality_iou))
            at_top = torch.eq(iou, top[..., None], out=torch.empty_like(iou))
            claimed = claimed.maximum(at_top.mul_(claims[..., None]).amax(1))
        top = iou.amax(1)
        # This finds the first maximum several times faster than `argmax` does across rows.
        first = len(numbers) + 1 - iou.eq_(top[:, None]).mul_(numbers.flip(0)[chunk, None]).amax(1)
        best = torch.where(top > best_iou, first, best)
        best_iou = best_iou.maximum(top)
    empty = ~real[:, :1]
    matches = torch.where((best_iou >= positive_iou) & ~empty, best, 0)
    matches = torch.where(claimed > 0, claimed, matches).long() - 1
    return matches.masked_fill_((matches < 0) & (best_iou >= negative_iou) & ~empty, IGNORED)
