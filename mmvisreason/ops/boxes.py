"""Overlaps and R-CNN's box coding. The order of operations is mmdet's, so that ties fall alike."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from mmvisreason.ops.transfer import constant

_MIN_AREA = 1e-6
_MAX_LOG_GROWTH = math.log(1000 / 16)


def area(boxes: Tensor) -> Tensor:
    """Return the (...) areas of (..., 4) boxes."""
    sides = boxes[..., 2:] - boxes[..., :2]
    return sides[..., 0] * sides[..., 1]


def shared_sides(rows: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
    """Return the (B, G, N) width and height that (B, G, 4) and (B, N, 4) boxes have in common."""
    low, high = rows[..., None].chunk(2, dim=2)
    # One coordinate after another in memory, so that the kernels vectorise.
    their_low, their_high = columns.mT.contiguous()[:, None].chunk(2, dim=2)
    return their_high.clamp(low, high).sub_(their_low.clamp(low, high)).unbind(2)


def iou(rows: Tensor, columns: Tensor) -> Tensor:
    """Return the (B, G, N) intersection over union of (B, G, 4) and (B, N, 4) boxes."""
    shared = torch.mul(*shared_sides(rows, columns))
    union = (area(rows)[:, :, None] + area(columns)[:, None]).sub_(shared)
    return shared.div_(union.clamp_(min=_MIN_AREA))


def covered_share(rows: Tensor, columns: Tensor) -> Tensor:
    """Return the (B, G, N) share of each of (B, N, 4) `columns` inside each of (B, G, 4) `rows`."""
    shared = torch.mul(*shared_sides(rows, columns))
    return shared.div_(area(columns).clamp_(min=_MIN_AREA)[:, None])


def _centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes.chunk(2, dim=-1)
    return (low + high) * 0.5, high - low


def encode(
    priors: Tensor, targets: Tensor, means: Sequence[float], stds: Sequence[float]
) -> Tensor:
    """Return the normalised (dx, dy, dw, dh) that lead from `priors` to `targets`, all (..., 4)."""
    centres, sizes = _centre_and_size(torch.stack([priors, targets]))
    (centre, target_centre), (size, target_size) = centres.unbind(), sizes.unbind()
    deltas = torch.cat([(target_centre - centre) / size, (target_size / size).log()], dim=-1)
    if any(means):
        deltas = deltas - constant(tuple(means), deltas.device)
    return deltas / constant(tuple(stds), deltas.device)


def decode(
    priors: Tensor, deltas: Tensor, means: Sequence[float], stds: Sequence[float], limits: Tensor
) -> Tensor:
    """Undo `encode` in float32, and clip to `limits`: (..., 2) image widths and heights."""
    device = deltas.device
    deltas = deltas * constant(tuple(stds), device)
    if any(means):
        deltas = deltas + constant(tuple(means), device)
    centre, size = _centre_and_size(priors)
    centre = centre + size * deltas[..., :2]
    half = size * deltas[..., 2:].clamp(-_MAX_LOG_GROWTH, _MAX_LOG_GROWTH).exp() * 0.5
    corners = torch.stack([centre - half, centre + half], dim=-2)
    return corners.clamp(min=0).minimum(limits[..., None, :]).flatten(-2)
