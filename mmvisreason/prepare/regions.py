"""From label images to boxes and run-length masks, in one pass over the pixels."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from hotcoco import mask as mask_tools

from mmvisreason.errors import InputError


class Region(NamedTuple):
    bbox: tuple[int, int, int, int]
    area: int
    segmentation: dict[str, Any]


def read_png(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """Decode an annotation: (H, W, 3) in the order B, G, R, or (H, W) if ``flags`` ask for grey."""
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    pixels = cv2.imdecode(data, flags) if len(data) else None
    if pixels is None:
        raise InputError(f"{path} is empty, damaged or no image.")
    return pixels


def regions_of(labels: np.ndarray) -> dict[int, Region]:
    """Return the region of each non-zero value of an (H, W) map, in ascending order."""
    height, width = labels.shape
    flat = cv2.transpose(labels).ravel()  # COCO's runs go down the columns.
    bounds = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1, flat.size]
    values, regions = flat[bounds[:-1]], {}
    for value in np.unique(values[values > 0]).tolist():
        runs = np.flatnonzero(values == value)
        counts = np.diff(bounds[np.c_[runs, runs + 1]].ravel(), prepend=0, append=flat.size)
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
