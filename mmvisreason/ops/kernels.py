"""Triton kernels for the compiled step, where no library has one with a result of fixed size.

Import this only where it is used: CPU builds of PyTorch come without Triton.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_TILE = 64  # Boxes that the scan settles at once.


@triton.jit
def scan_kernel(overlaps: tl.tensor, kept: tl.tensor, count: int, TILE: tl.constexpr) -> None:
    """One program walks through one group, a tile of boxes at a time."""
    group = tl.program_id(0).to(tl.int64)
    overlaps += group * count * count
    kept += group * count
    span = tl.arange(0, TILE)
    for start in range(0, count, TILE):
        rows = overlaps + (start + span)[:, None] * count + span[None, :]
        clashes = tl.zeros((TILE, TILE), tl.int8)
        for earlier in range(0, start, TILE):
            clashes |= tl.load(rows + earlier) & tl.load(kept + earlier + span)[None, :]
        free = 1 - tl.max(clashes.to(tl.int32), 1)
        within = tl.load(rows + start).to(tl.int32)
        alive = free
        changes = tl.max(within)
        while changes > 0:  # Each round settles at least one more box.
            now = free * (1 - tl.max(within * alive[None, :], 1))
            changes = tl.max(now ^ alive)
            alive = now
        tl.store(kept + start + span, alive.to(tl.int8))
        tl.debug_barrier()  # Other threads read these in the next tile.


def scan_overlaps(overlaps: Tensor) -> Tensor:
    """Return the (G, N) kept boxes, given (G, N, N) marks of the earlier ones that each overlaps.

    N is a multiple of 64.
    """
    groups, count, _ = overlaps.shape
    kept = overlaps.new_empty(groups, count)
    scan_kernel[(groups,)](overlaps.view(torch.int8), kept.view(torch.int8), count, _TILE)
    return kept


@triton.jit
def _samples(box: tl.tensor, place: tl.tensor, SIZE: tl.constexpr, RATIO: tl.constexpr) -> tuple:
    """Along one axis, return a bin's first sample, the step to the next, and their number."""
    start = tl.load(box) - 0.5
    # Plain division is approximate, which could tip the ceiling.
    span = tl.math.div_rn(tl.load(box + 2) - 0.5 - start, tl.full((), SIZE, tl.float32))
    count = tl.full((), RATIO, tl.float32) if RATIO > 0 else tl.ceil(span)
    count = tl.where(count < 65536, tl.maximum(count, 0.0), 0.0)  # None for a box that is NaN.
    step = span / tl.maximum(count, 1.0)
    return start + place * span + 0.5 * step, step, count.to(tl.int32)


@triton.jit
def _cells(at: tl.tensor, size: tl.tensor) -> tuple:
    """Return the two cells around a sample, and their weights: zero far outside the map."""
    inside = ((at >= -1) & (at <= size)).to(tl.float32)
    at = tl.minimum(tl.maximum(at, 0.0), size - 1.0)
    low = tl.maximum(at.to(tl.int32), 0)
    share = at - low
    return low, tl.minimum(low + 1, size - 1), (1 - share) * inside, share * inside


@triton.jit
def roi_align_kernel(
    table: tl.tensor,
    boxes: tl.tensor,
    maps: tl.tensor,
    bins: tl.tensor,
    CHANNELS: tl.constexpr,
    LANES: tl.constexpr,
    SIZE: tl.constexpr,
    RATIO: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> None:
    """One program pools one bin from the `table` or, backward, adds its gradient to the table."""
    place = tl.program_id(0)
    roi = place // (SIZE * SIZE)
    channels = tl.arange(0, LANES)
    used = channels < CHANNELS
    bins += place.to(tl.int64) * CHANNELS + channels
    table += tl.load(maps + roi * 3).to(tl.int64) * CHANNELS + channels
    height, width = tl.load(maps + roi * 3 + 1), tl.load(maps + roi * 3 + 2)
    x, step_x, across = _samples(boxes + roi * 4, place % SIZE, SIZE, RATIO)
    y, step_y, down = _samples(boxes + roi * 4 + 1, place // SIZE % SIZE, SIZE, RATIO)
    share = 1.0 / tl.maximum(across * down, 1)
    total = tl.zeros((LANES,), tl.float32)
    if BACKWARD:
        total = tl.load(bins, used, 0.0).to(tl.float32) * share
    for i in range(down):
        top, bottom, of_top, of_bottom = _cells(y + i * step_y, height)
        for j in range(across):
            left, right, of_left, of_right = _cells(x + j * step_x, width)
            for corner in tl.static_range(4):
                row = (top if corner < 2 else bottom) * width + (left if corner % 2 == 0 else right)
                weight = of_top if corner < 2 else of_bottom
                weight *= of_left if corner % 2 == 0 else of_right
                cell = table + row.to(tl.int64) * CHANNELS
                if BACKWARD:
                    tl.atomic_add(cell, total * weight, used, sem="relaxed")
                else:
                    total += tl.load(cell, used, 0.0).to(tl.float32) * weight
    if not BACKWARD:
        tl.store(bins, total * share, used)


def _launch(table: Tensor, boxes: Tensor, maps: Tensor, bins: Tensor, *settings: int) -> None:
    channels = table.shape[1]
    lanes = triton.next_power_of_2(channels)
    tensors = table, boxes.contiguous(), maps.contiguous(), bins
    roi_align_kernel[(len(bins),)](*tensors, channels, lanes, *settings, num_warps=2)


def roi_align(table: Tensor, boxes: Tensor, maps: Tensor, size: int, ratio: int) -> Tensor:
    """Pool (R × size², C) bins from a (rows, C) table.

    Args:
        boxes: (R, 4) in cells.
        maps: (R, 3) int32 first row, height and width of the map that each RoI reads.
        ratio: Samples along each side of a bin; 0 takes one for each cell.
    """
    bins = table.new_empty(len(boxes) * size * size, table.shape[1])
    _launch(table.contiguous(), boxes, maps, bins, size, ratio, False)
    return bins


def roi_align_backward(
    grad: Tensor, boxes: Tensor, maps: Tensor, size: int, ratio: int, rows: int
) -> Tensor:
    """Return the table's gradient, given that of the bins. It is summed in float32."""
    table = grad.new_zeros(rows, grad.shape[1], dtype=torch.float32)
    _launch(table, boxes, maps, grad.contiguous(), size, ratio, True)
    return table.to(grad.dtype)
