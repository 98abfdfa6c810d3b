"""Pastes predicted masks into the image, as bitmaps or straight into COCO's run-length code.

Both interpolate bilinearly, with zeros around the mask, and look only at a window one pixel
larger than the box, as mmdet does on the CPU.
"""

from typing import Any

import numpy as np
import torch
from pycocotools import mask as coco_mask
from torch import Tensor
from torch.nn import functional as F

from mmvisreason.ops import ragged, transfer


def _frame(masks: Tensor, boxes: Tensor, height: int, width: int) -> tuple[Tensor, ...]:
    """Surround (N, M, M) masks with zeros and place them in the image.

    Returns:
        The (N, M + 2, M + 2) knots; and four (N, 2) tensors of x and y: the pixel position of
        knot 0, the pixels between knots, and the first and one past the last pixel of the window.
    """
    side = masks.shape[-1]
    low, high = boxes.chunk(2, dim=1)
    limit = transfer.upload((width, height), boxes.device, torch.float32)
    start = (low.floor() - 1).clamp(min=0).minimum(limit)
    stop = (high.ceil() + 1).minimum(limit).maximum(start)
    # A box without width or height shows the mask's centre line throughout its window.
    flat = high <= low
    for axis, dim in enumerate((2, 1)):
        centre = masks.narrow(dim, (side - 1) // 2, 2 - side % 2).mean(dim, keepdim=True)
        masks = torch.where(flat[:, axis, None, None], centre, masks)
    low, high = torch.where(flat, start - 1, low), torch.where(flat, stop + 1, high)
    pitch = (high - low) / side
    return F.pad(masks, (1, 1, 1, 1)), low - 0.5 * pitch - 0.5, pitch, start.long(), stop.long()


def _lines(knots: Tensor, mask: Tensor, pixel: Tensor, origin: Tensor, pitch: Tensor) -> Tensor:
    """Interpolate between the rows of (N, K, K) `knots` at (L,) pixels of (L,) masks: (L, K)."""
    count = knots.shape[1]
    position = ((pixel - origin[mask]) / pitch[mask]).clamp_(0, count - 1)
    before = position.floor().clamp_(max=count - 2)
    rows, row = knots.reshape(-1, count), mask * count + before.long()
    return rows.index_select(0, row).lerp_(
        rows.index_select(0, row + 1), (position - before)[:, None]
    )


def paste_bitmaps(
    masks: Tensor, boxes: Tensor, height: int, width: int, threshold: float
) -> Tensor:
    """Turn (N, M, M) float32 probabilities within (N, 4) boxes into (N, height, width) booleans."""
    bitmaps = masks.new_zeros(len(masks), height, width, dtype=torch.bool)
    knots, origin, pitch, start, stop = _frame(masks, boxes, height, width)
    windows = torch.cat([start, stop], dim=1).tolist()
    widths = [right - left for left, _, right, _ in windows]
    heights = [bottom - top for _, top, _, bottom in windows]
    # Interpolating an identity matrix gives the weights of the interpolation.
    identity = torch.eye(knots.shape[1], device=masks.device).expand_as(knots)
    factors = []
    for axis, (values, sizes) in enumerate([(knots.mT, widths), (identity, heights)]):
        mask, place = ragged.expand(stop[:, axis] - start[:, axis], sum(sizes))
        pixel = start[mask, axis] + place
        factors.append(_lines(values, mask, pixel, origin[:, axis], pitch[:, axis]).split(sizes))
    with torch.autocast(masks.device.type, enabled=False):
        for bitmap, (left, top, right, bottom), columns, rows in zip(
            bitmaps, windows, *factors, strict=True
        ):
            torch.ge(rows @ columns.T, threshold, out=bitmap[top:bottom, left:right])
    return bitmaps


def paste_rles(
    masks: Tensor, boxes: Tensor, height: int, width: int, threshold: float
) -> list[dict[str, Any]]:
    """Return the masks of `paste_bitmaps` as COCO RLEs, for a `threshold` above 0.

    Down a column of pixels a mask is piecewise linear, so its runs start and end where a piece
    crosses the threshold. The work grows with the width of a box and not with its area.
    """
    if not len(masks):
        return []
    knots, origin, pitch, start, stop = _frame(masks.nan_to_num(0), boxes, height, width)
    widths = stop[:, 0] - start[:, 0]
    mask, place = ragged.expand(widths, transfer.read(widths.sum()))
    x = start[mask, 0] + place
    excess = _lines(knots.mT, mask, x, origin[:, 0], pitch[:, 0]).sub_(threshold)
    inside = excess >= 0
    column, piece = (inside[:, 1:] ^ inside[:, :-1]).nonzero().unbind(1)
    knot = column * excess.shape[1] + piece
    above, below = excess.take(knot), excess.take(knot + 1)
    mask = mask.take(column)
    crossing = origin[:, 1].take(mask) + (piece + above / (above - below)) * pitch[:, 1].take(mask)
    y = torch.where(above < 0, crossing.ceil(), crossing.floor() + 1).long()
    y = y.clamp(start[:, 1].take(mask), stop[:, 1].take(mask))
    # Each mask gets a stretch of one number line, with room for a change after its last pixel.
    changes = mask * (height * width + 1) + x.take(column) * height + y
    return _encode(changes.cpu().numpy(), len(masks), height, width)


def _encode(changes: np.ndarray, count: int, height: int, width: int) -> list[dict[str, Any]]:
    pixels = height * width
    changes, repeats = np.unique(changes, return_counts=True)
    changes = changes[repeats % 2 == 1]  # Two changes in one place cancel.
    starts = np.arange(count) * (pixels + 1)
    bounds = np.sort(
        np.concatenate([starts, changes[changes % (pixels + 1) < pixels], starts + pixels])
    )
    lengths = np.diff(bounds).astype(np.uint32)
    firsts, lasts = np.searchsorted(bounds, [starts, starts + pixels]).tolist()
    runs = [
        {"size": [height, width], "counts": lengths[first:last]}
        for first, last in zip(firsts, lasts, strict=True)
    ]
    return coco_mask.frPyObjects(runs, height, width)
