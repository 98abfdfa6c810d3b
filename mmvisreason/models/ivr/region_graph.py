"""Edges between the regions of an image."""

import torch
from torch import Tensor

from mmvisreason.models.ivr.regions import Regions
from mmvisreason.ops.boxes import iou

EDGE_TYPES = ("left", "right", "above", "below", "overlap")


def region_edges(regions: Regions, bandwidth: float) -> Tensor:
    """Return the (B, N, K, 5) weights with which each region hears each writer.

    A direction's weight falls by e for each `bandwidth` pixels of gap between the boxes, and
    overlap is IoU. Sums over the writers are capped at 1, not set to 1, which would lose the
    distance of a lone neighbour. Beside readers, a writer hears itself, as a reader with its
    box would.
    """
    boxes = regions.pad(regions.boxes)
    senders = boxes[:, : regions.writer_slots]
    (low, high), (their_low, their_high) = (
        b.chunk(2, dim=3) for b in (boxes[:, :, None], senders[:, None])
    )
    gap = (their_low - high).maximum(low - their_high).clamp(min=0).norm(dim=3, keepdim=True)
    shift = (their_low + their_high) - (low + high)
    directions = torch.stack([shift < 0, shift > 0], dim=4).flatten(3)
    overlap = iou(boxes, senders)
    if not regions.has_readers:
        overlap.diagonal(dim1=1, dim2=2).zero_()
    edges = torch.cat([directions * (-gap / bandwidth).exp(), overlap[..., None]], dim=3)
    edges = edges * regions.trust[:, None, :, None]
    return edges / edges.sum(2, keepdim=True).clamp(min=1)
