"""Greedy non-maximum suppression in many groups of boxes at once, with a result of fixed size."""

import torch
import torchvision
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops import forms, transfer
from mmvisreason.ops.boxes import area, shared_sides

_MAX_BOXES = 4096  # In a group. Beyond, most of a matrix would be wasted.
_PAIRS_AT_ONCE = 2**28  # At one byte each.
_ROWS_AT_ONCE = 512
_GATHER_BITS = 0x0102040810204080  # Multiplies eight bytes of 0 or 1 into the bits of the last.
_ROUNDING = 1e-6  # An IoU that equals the threshold suppresses nothing.


def _one_by_one(boxes: Tensor, valid: Tensor, threshold: float) -> Tensor:
    """Use torchvision's kernel, which on a GPU makes the host wait for each group."""
    kept = torch.zeros_like(valid)
    for group in range(len(boxes)):
        index = valid[group].nonzero()[:, 0]
        order = torchvision.ops.nms(boxes[group, index], -index.to(boxes.dtype), threshold)
        kept[group, index[order]] = True
    return kept


def _overlaps(boxes: Tensor, threshold: float) -> Tensor:
    """Mark (G, N, N) where a row's box overlaps an earlier column's too much."""
    # IoU > t means that the shared area exceeds t / (1 + t) of the sum of the two areas.
    limits = area(boxes) * (threshold / (1 + threshold) * (1 + _ROUNDING))
    own = -limits[..., None]
    if forms.of(boxes) == "compiled":
        return (torch.addcmul(own, *shared_sides(boxes, boxes)) > limits[:, None]).tril(-1)
    groups, count, _ = boxes.shape
    boxes = boxes.mT.contiguous().mT
    overlaps = boxes.new_empty(groups, count, count, dtype=torch.bool)
    for start in range(0, count, _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        excess = torch.addcmul(
            own[:, start:stop], *shared_sides(boxes[:, start:stop], boxes[:, :stop])
        )
        torch.gt(excess, limits[:, None, :stop], out=overlaps[:, start:stop, :stop])
    return overlaps.tril_(-1)


def _settle(overlaps: Tensor) -> Tensor:
    """Keep the boxes that no kept box overlaps, again and again until nothing changes.

    That fixed point is the greedy result (Cluster-NMS, arXiv 2005.03572). Rows are packed into
    bits, so that a round reads little. N is a multiple of 64.
    """
    rows = (overlaps.view(torch.int64) * _GATHER_BITS).view(torch.uint8)[..., 7::8].contiguous()
    clashes = torch.empty_like(rows)
    words = clashes.view(torch.int64)
    removed, before = overlaps.new_zeros(2, *overlaps.shape[:2]).unbind()
    eights = removed.view(torch.int64)
    product = torch.empty_like(eights)
    kept_bits = product.view(torch.uint8)[:, None, 7::8]
    all_kept = torch.full_like(eights, -1)
    rounds = 12 + overlaps.shape[1] // 100  # 2,000 proposals of a level need 10 to 30.
    while True:
        for left in reversed(range(rounds)):
            if not left:
                before.copy_(removed)
            torch.sub(all_kept, eights, alpha=_GATHER_BITS, out=product)
            torch.bitwise_and(rows, kept_bits, out=clashes)
            torch.any(words, dim=2, out=removed)
        if not transfer.read((removed != before).any()):
            return ~removed


@torch.library.custom_op("mmvisreason::scan_overlaps", mutates_args=())
def _scan(overlaps: Tensor) -> Tensor:
    return _settle(overlaps.contiguous())


@_scan.register_kernel("cuda")
def _(overlaps: Tensor) -> Tensor:
    from mmvisreason.ops import kernels

    return kernels.scan_overlaps(overlaps.contiguous())


@_scan.register_fake
def _(overlaps: Tensor) -> Tensor:
    return overlaps.new_empty(overlaps.shape[:2])


def suppress(boxes: Tensor, valid: Tensor, threshold: float) -> Tensor:
    """Mark the boxes that no better, kept box of their group overlaps.

    On a GPU the host waits once, or again in the rare case of a very long chain of overlaps.

    Args:
        boxes: (G, N, 4), best first in each group.
        valid: (G, N) mask of the boxes that take part.
        threshold: The highest IoU that two kept boxes may have.

    Returns:
        The (G, N) mask of the kept boxes.
    """
    form, count = forms.of(boxes), valid.shape[1]
    if form == "cpu" or (form == "gpu" and count > _MAX_BOXES) or not count:
        return _one_by_one(boxes, valid, threshold)
    boxes = F.pad(torch.where(valid[..., None], boxes, 0), (0, 0, 0, -count % 64))
    if form == "compiled":
        return _scan(_overlaps(boxes, threshold))[:, :count] & valid
    parts = boxes.split(_PAIRS_AT_ONCE // boxes.shape[1] ** 2)
    kept = [_settle(_overlaps(part, threshold)) for part in parts]
    return (kept[0] if len(kept) == 1 else torch.cat(kept))[:, :count] & valid
