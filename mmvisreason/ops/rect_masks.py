"""Instance masks as lists of rectangles: as exact as bitmaps, at the cost of their outlines."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import mmcv
import numpy as np
from mmdet.structures.mask import BitmapMasks
from pycocotools import mask as coco_mask

from mmvisreason.errors import InputError
from mmvisreason.ops import rle


def _nearest_edges(old: int, new: int) -> np.ndarray:
    """Tell where each of an axis's `old + 1` pixel edges lies after OpenCV's nearest resize."""
    source = np.minimum(np.floor(np.arange(new) * (1 / (new / old))), old - 1)
    return np.searchsorted(source, np.arange(old + 1))


def rectangles_of(masks: Any) -> list[np.ndarray]:
    """Return the (K, 4) rectangles of each of `masks`: `RectMasks` or other `BitmapMasks`."""
    if isinstance(masks, RectMasks) and not masks.rasterised:
        return masks.rects
    if not isinstance(masks, BitmapMasks):
        raise InputError(
            f"Mask targets are made from bitmaps, but the pipeline gives {type(masks).__name__}. "
            "Load with mmvisreason.LoadInstances(with_mask=True), or use mmdet's StandardRoIHead."
        )
    encoded = (coco_mask.encode(np.asfortranarray(mask, np.uint8)) for mask in masks.masks)
    return [rle.rectangles(rle.parse_counts(mask["counts"]), masks.height) for mask in encoded]


class RectMasks(BitmapMasks):
    """`BitmapMasks` that are drawn only if something reads their pixels.

    Indexing, nearest resizing, flipping, cropping and zero padding move the rectangles. Every
    other method, and any transform that reads or writes `masks`, works on the drawn bitmaps,
    which from then on are the truth.

    Attributes:
        rects: Each instance's (K, 4) disjoint int32 xyxy rectangles, until the masks are drawn.
    """

    rects: list[np.ndarray]

    @classmethod
    def from_rects(cls, rects: list[np.ndarray], height: int, width: int) -> "RectMasks":
        """Wrap each instance's rectangles. The constructor takes bitmaps, as mmdet expects."""
        masks = cls.__new__(cls)
        masks.rects, masks.height, masks.width = rects, int(height), int(width)
        return masks

    @property
    def rasterised(self) -> bool:
        """Whether the bitmaps exist."""
        return "masks" in vars(self)

    @cached_property
    def masks(self) -> np.ndarray:
        """The (N, H, W) uint8 bitmaps."""
        bitmaps = np.zeros((len(self.rects), self.height, self.width), np.uint8)
        for bitmap, rects in zip(bitmaps, self.rects, strict=True):
            for x0, y0, x1, y1 in rects.tolist():
                bitmap[y0:y1, x0:x1] = 1
        return bitmaps

    def __len__(self) -> int:
        return len(self.masks if self.rasterised else self.rects)

    def __repr__(self) -> str:
        return f"RectMasks(num_masks={len(self)}, height={self.height}, width={self.width})"

    def __getitem__(self, index: Any) -> BitmapMasks:
        if self.rasterised:
            return super().__getitem__(index)
        chosen = np.arange(len(self))[index].reshape(-1)
        return self.from_rects([self.rects[i] for i in chosen], self.height, self.width)

    def _move_edges(self, x: np.ndarray, y: np.ndarray, shape: Sequence[int]) -> "RectMasks":
        """Send pixel edge i to `x[i]` or `y[i]` on a canvas of (height, width) `shape`."""
        edges = np.concatenate([x.clip(0, shape[1]), y.clip(0, shape[0])]).astype(np.int32)
        order = [0, 1, 2, 3]
        for axis, moved in enumerate((x, y)):
            if moved[0] > moved[-1]:
                order[axis], order[axis + 2] = axis + 2, axis
        offset = np.array([0, len(x), 0, len(x)])
        rects = [rle.without_empty(edges[r[:, order] + offset]) for r in rectangles_of(self)]
        return self.from_rects(rects, *shape)

    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.width + 1), np.arange(self.height + 1)

    def rescale(self, scale: Any, interpolation: str = "nearest") -> BitmapMasks:
        width, height = mmcv.rescale_size((self.width, self.height), scale)
        return self.resize((height, width), interpolation)

    def resize(self, out_shape: Sequence[int], interpolation: str = "nearest") -> BitmapMasks:
        if self.rasterised or interpolation != "nearest":
            return super().resize(out_shape, interpolation)
        x, y = _nearest_edges(self.width, out_shape[1]), _nearest_edges(self.height, out_shape[0])
        return self._move_edges(x, y, out_shape)

    def flip(self, flip_direction: str = "horizontal") -> BitmapMasks:
        steps = {"horizontal": (-1, 1), "vertical": (1, -1), "diagonal": (-1, -1)}[flip_direction]
        x, y = self._edges()
        return self._move_edges(x[:: steps[0]], y[:: steps[1]], (self.height, self.width))

    def pad(self, out_shape: Sequence[int], pad_val: int = 0) -> BitmapMasks:
        if pad_val or out_shape[0] < self.height or out_shape[1] < self.width:
            return super().pad(out_shape, pad_val)
        return self.from_rects(rectangles_of(self), *out_shape)

    def crop(self, bbox: np.ndarray) -> BitmapMasks:
        left, top, right, bottom = np.clip(bbox, 0, [self.width, self.height] * 2)
        x, y = self._edges()
        return self._move_edges(x - left, y - top, (max(bottom - top, 1), max(right - left, 1)))

    @classmethod
    def cat(cls, masks: Sequence[BitmapMasks]) -> BitmapMasks:
        return BitmapMasks.cat(masks)
