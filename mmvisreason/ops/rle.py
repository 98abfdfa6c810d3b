"""Turns COCO's run-length masks into disjoint rectangles, without visiting their pixels."""

import numpy as np


def parse_counts(text: bytes) -> np.ndarray:
    """Return the run lengths in a compressed RLE string: background first, down the columns."""
    # A character holds five bits of a signed number, lowest first, and a flag that more follow.
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    digits = np.diff(ends, prepend=-1)
    starts = ends - digits + 1
    codes[ends] -= (codes[ends] & 16) * 2
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, digits))
    counts = np.add.reduceat(np.where(codes >= 32, codes - 32, codes) << shifts, starts)
    # From the fourth on, each number is a difference from the run before the last.
    counts[1::2] = counts[1::2].cumsum()
    counts[2::2] = counts[2::2].cumsum()
    return counts


def rectangles(counts: np.ndarray, height: int) -> np.ndarray:
    """Cover the foreground runs of `counts` with (K, 4) disjoint int32 xyxy rectangles."""
    bounds = np.cumsum(counts)[: len(counts) // 2 * 2]
    x0, y0 = np.divmod(bounds[0::2], height)
    x1, y1 = np.divmod(bounds[1::2], height)
    wraps = x1 > x0
    rects = np.stack([x0, y0, x0 + 1, np.where(wraps, height, y1)], axis=1)
    if wraps.any():  # Such a run goes on through whole columns, and then the top of one more.
        x0, x1, y1 = x0[wraps], x1[wraps], y1[wraps]
        top = np.zeros_like(x0)
        whole = np.stack([x0 + 1, top, x1, top + height], axis=1)
        rects = np.concatenate([rects, whole, np.stack([x1, top, x1 + 1, y1], axis=1)])
    return without_empty(rects.astype(np.int32))


def without_empty(rects: np.ndarray) -> np.ndarray:
    """Drop those of (K, 4) rectangles that hold no pixel."""
    return rects[(rects[:, 2] > rects[:, 0]) & (rects[:, 3] > rects[:, 1])]
