"""mmdet's max-IoU assignment, for a whole batch and in bounded memory."""

import torch
from torch import Tensor

from mmvisreason.ops import boxes, forms

NEGATIVE = -1
IGNORED = -2

_OBJECTS_AT_ONCE, _PAIRS_AT_ONCE = 100, 2**24


def _chunks(priors: Tensor, count: int) -> list[slice]:
    """Divide `count` objects, so that their overlaps with (B, N, 4) priors fit in memory."""
    size = max(1, min(_OBJECTS_AT_ONCE, _PAIRS_AT_ONCE // max(priors.shape[:2].numel(), 1)))
    size = count if forms.of(priors) == "compiled" else size  # The overlaps are then fused.
    return [slice(start, start + size) for start in range(0, count, size)]


def in_crowds(priors: Tensor, crowds: Tensor, threshold: float) -> Tensor:
    """Mark (B, N) the (B, N, 4) priors with over `threshold` of their area in a (B, C, 4) crowd."""
    inside = torch.zeros_like(priors[..., 0], dtype=torch.bool)
    for chunk in _chunks(priors, crowds.shape[1]):
        inside = inside | (boxes.covered_share(crowds[:, chunk], priors).amax(1) > threshold)
    return inside


def assign(
    priors: Tensor,
    valid: Tensor,
    objects: Tensor,
    real: Tensor,
    positive_iou: float,
    negative_iou: float,
    low_quality_iou: float | None,
) -> Tensor:
    """Match priors to objects.

    Args:
        priors: (B, N, 4) anchors or proposals.
        valid: (B, N) mask of the priors that take part.
        objects: (B, G, 4) boxes, filled up with zeros. G is at least 1.
        real: (B, G) mask of the objects that are no filling.
        positive_iou: From this IoU on, a prior belongs to its best object; in a tie, the first.
        negative_iou: Below this IoU with every object, a prior is background.
        low_quality_iou: From this IoU on, an object also claims its own best priors, and a later
            object overrides an earlier one. None turns that off.

    Returns:
        (B, N) indices of objects, or `NEGATIVE`, or `IGNORED`.
    """
    priors = torch.where(valid[:, None], priors.mT, 0).mT  # An empty box overlaps nothing.
    claimed = None
    for chunk in _chunks(priors, objects.shape[1]):
        iou = boxes.iou(objects[:, chunk], priors)
        top, first = iou.max(1)
        if chunk.start == 0:
            best_iou, best = top, first
        else:
            best = torch.where(top > best_iou, first + chunk.start, best)
            best_iou = best_iou.maximum(top)
        if low_quality_iou is not None:
            top = iou.amax(2)
            # Objects count from 1 here, which leaves 0 for none.
            numbers = torch.arange(iou.shape[1], dtype=torch.int32, device=iou.device)
            claims = (numbers + (chunk.start + 1)) * (real[:, chunk] & (top >= low_quality_iou))
            last = ((iou == top[..., None]) * claims[..., None]).amax(1)
            claimed = last if claimed is None else claimed.maximum(last)
    best_iou = best_iou.masked_fill(~real[:, :1], -1)  # Without objects, all is background.
    matches = best.masked_fill(best_iou < positive_iou, IGNORED)
    matches.masked_fill_(best_iou < min(negative_iou, positive_iou), NEGATIVE)
    if claimed is not None:
        matches = torch.where(claimed > 0, claimed - 1, matches)
    return matches.masked_fill_(~valid, IGNORED)
