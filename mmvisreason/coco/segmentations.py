"""COCO's three ways to write a mask: polygons, run lengths, and run lengths as a string."""

from functools import cache
from typing import Annotated, Any

import msgspec
import numpy as np
from hotcoco import mask as mask_tools

Segmentation = list[list[float]] | dict[str, Any]

_MIN_POLYGON = 6  # Three points.
_MAX_OVERHANG = 4  # Image sizes. The rasteriser walks every edge, so it must not be endless.


class _RunLengths(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


@cache
def _decoder(bits: int) -> msgspec.json.Decoder:
    """Return a parser for masks on an image whose sides are under ``2 ** bits``."""
    limit = msgspec.Meta(ge=-_MAX_OVERHANG << bits, le=_MAX_OVERHANG << bits)
    return msgspec.json.Decoder(
        list[list[Annotated[float, limit]]] | _RunLengths | None, strict=False
    )


def _fit_in(counts: str | list[int], pixels: int) -> bool:
    """Tell whether run lengths are sound and cover at most ``pixels``."""
    if isinstance(counts, list):
        return min(counts, default=0) >= 0 and sum(counts) <= pixels
    try:
        mask_tools.rle_from_string(counts, 1, pixels)
    except ValueError:
        return False
    return True


def parse_segmentation(text: Any, height: int, width: int) -> Segmentation | None:
    """Parse the JSON bytes of a mask on an image of that size. None means that there is none.

    Polygons of fewer than three points are dropped. ``ValueError`` says what else is wrong.
    """
    try:
        value = _decoder((height | width).bit_length()).decode(text) if len(text) else None
    except msgspec.DecodeError as error:
        if str(error).startswith(("Expected `float` <=", "Expected `float` >=")):
            raise ValueError("has a polygon that reaches far outside the image") from error
        raise ValueError(f"is neither a list of polygons nor an RLE ({error})") from error
    if isinstance(value, _RunLengths):
        if value.size != (height, width):
            raise ValueError(f"has size {list(value.size)} on an image of {[height, width]}")
        if not _fit_in(value.counts, height * width) or _fit_in(value.counts, height * width - 1):
            raise ValueError("has run lengths that do not add up to the image")
        return dict(size=[height, width], counts=value.counts)
    if not value:
        return None
    polygons = []
    for polygon in value:
        if len(polygon) >= _MIN_POLYGON:
            if len(polygon) % 2:
                raise ValueError("has a polygon with an odd number of coordinates")
            polygons.append(polygon)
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


def as_text(masks: Any) -> list[dict[str, Any]]:
    """Return a model's masks, an (N, H, W) tensor or N RLEs, as RLEs that JSON can hold."""
    if not isinstance(masks, list):
        masks = [mask_tools.encode(np.asfortranarray(mask)) for mask in masks.cpu().numpy()]
    return [dict(size=list(mask["size"]), counts=mask["counts"].decode()) for mask in masks]
