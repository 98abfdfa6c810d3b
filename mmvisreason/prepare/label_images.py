"""From label images to boxes and run-length masks, in one pass over the pixels."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from hotcoco import mask as mask_tools
from PIL import Image

from mmvisreason.errors import InputError


class Region(NamedTuple):
    bbox: tuple[int, int, int, int]
    area: int
    segmentation: dict[str, Any]


def read_png(path: Path, mode: str) -> Image.Image:
    """Decode an annotation to ``"RGB"`` or grey, ``"L"``. OpenCV is several times slower at it."""
    try:
        with Image.open(path) as image:
            image.load()
            return image if image.mode == mode else image.convert(mode)
    except (OSError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "it is empty, damaged or no image"
        raise InputError(f"Cannot read {path}: {cause}.") from error


def regions_of(labels: Image.Image) -> dict[int, Region]:
    """Return the region of each non-zero value of a one-channel image, in ascending order."""
    width, height = labels.size
    if (extent := labels.getbbox()) is None:
        return {}
    # COCO's runs go down the columns, of which most are empty in one instance's mask.
    flat = cv2.transpose(np.asarray(labels.crop((extent[0], 0, extent[2], height)))).ravel()
    bounds = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1, flat.size]
    values, regions = flat[bounds[:-1]], {}
    for value in np.unique(values[values > 0]).tolist():
        runs = np.flatnonzero(values == value)
        ends = extent[0] * height + bounds[np.c_[runs, runs + 1]].ravel()
        counts = np.diff(ends, prepend=0, append=height * width)
        plain = dict(size=[height, width], counts=np.trim_zeros(counts, "b").tolist())
        rle = mask_tools.frPyObjects(plain, height, width)
        x, y, across, down = map(int, mask_tools.toBbox(rle))
        mask = dict(size=[height, width], counts=rle["counts"].decode())
        regions[value] = Region((x, y, across, down), int(counts[1::2].sum()), mask)
    return regions


def best_covers(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """For each value of a uint8 map, return the one in ``wholes`` that covers most of it, or 0."""
    inside = (parts > 0) & (wholes > 0)
    pairs = parts[inside].astype(np.int64) * 256 + wholes[inside]
    return np.bincount(pairs, minlength=256 * 256).reshape(256, 256).argmax(1)
