"""COCO's three ways to write a mask: polygons, run lengths, and run lengths as a string."""

from typing import Any

import msgspec
import numpy as np
from hotcoco import mask as mask_tools

Segmentation = list[list[float]] | dict[str, Any]

_MIN_POLYGON = 6  # Three points.
_MAX_OVERHANG = 4  # Image sizes. The rasteriser walks every edge, so it must not be endless.


class _RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


_decoder = msgspec.json.Decoder(list[list[float]] | _RunLengths | None, strict=False)


def _covered_pixels(counts: str | list[int]) -> int:
    """Sum run lengths. A string has 5 bits a character and, from the fourth run, differences."""
    if isinstance(counts, list):
        return sum(counts) if min(counts, default=0) >= 0 else -1
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 0x20 == 0)
    if not len(ends) or ends[-1] != len(codes) - 1 or codes.min() < 0 or codes.max() > 63:
        return -1
    starts = np.concatenate([[0], ends[:-1] + 1])
    digits = np.where(codes & 0x30 == 0x10, (codes & 0x1F) - 32, codes & 0x1F)
    places = np.arange(len(codes)) - np.repeat(starts, ends - starts + 1)
    runs = np.add.reduceat(digits << 5 * places, starts)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return int(runs.sum()) if runs.min() >= 0 else -1


def parse_segmentation(text: Any, height: int, width: int) -> Segmentation | None:
    """Parse the JSON bytes of a mask on an image of that size. None means that there is none.

    Polygons of fewer than three points are dropped. ``ValueError`` says what else is wrong.
    """
    try:
        value = _decoder.decode(text)
    except msgspec.DecodeError as error:
        raise ValueError(f"is neither a list of polygons nor an RLE ({error})") from error
    if isinstance(value, _RunLengths):
        if value.size != (height, width):
            raise ValueError(f"has size {list(value.size)} on an image of {[height, width]}")
        if _covered_pixels(value.counts) != height * width:
            raise ValueError("has run lengths that do not add up to the image")
        return dict(size=[height, width], counts=value.counts)
    if not value:
        return None
    limit = _MAX_OVERHANG * max(height, width)
    polygons = [polygon for polygon in value if len(polygon) >= _MIN_POLYGON]
    for polygon in polygons:
        if len(polygon) % 2:
            raise ValueError("has a polygon with an odd number of coordinates")
        if not -limit <= min(polygon) <= max(polygon) <= limit:
            raise ValueError("has a polygon that reaches far outside the image")
    return polygons


def to_rle(segmentation: Segmentation, height: int, width: int) -> Any:
    """Return any form of mask as one compressed RLE."""
    if isinstance(segmentation, dict):
        if not isinstance(segmentation["counts"], list):
            return segmentation
        return mask_tools.frPyObjects(segmentation, height, width)
    if not segmentation:
        return to_rle(dict(size=[height, width], counts=[height * width]), height, width)
    return mask_tools.merge(mask_tools.frPyObjects(segmentation, height, width))
