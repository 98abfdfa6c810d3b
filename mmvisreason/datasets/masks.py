"""Loads instance masks without drawing them."""

from typing import Any

import numpy as np
from mmdet.datasets.transforms import LoadAnnotations
from pycocotools import mask as coco_mask

from mmvisreason.errors import InputError
from mmvisreason.ops import rle
from mmvisreason.ops.rect_masks import RectMasks
from mmvisreason.registry import TRANSFORMS


def _run_lengths(mask: list | dict[str, Any], height: int, width: int) -> np.ndarray:
    """Return the runs of COCO polygons, of an RLE or of an uncompressed RLE."""
    if isinstance(mask, list):
        counts = coco_mask.merge(coco_mask.frPyObjects(mask, height, width))["counts"]
    else:
        counts = mask["counts"]
    if isinstance(counts, list):
        return np.array(counts, np.int64)
    return rle.parse_counts(counts.encode() if isinstance(counts, str) else counts)


@TRANSFORMS.register_module()
class LoadInstances(LoadAnnotations):
    """mmdet's `LoadAnnotations`, with its arguments. Bitmap masks come as equal `RectMasks`."""

    def _load_masks(self, results: dict[str, Any]) -> None:
        if not self.poly2mask:
            super()._load_masks(results)
            return
        height, width = results["ori_shape"]
        rects = []
        for mask in self._process_masks(results):
            if isinstance(mask, dict) and tuple(mask["size"]) != (height, width):
                raise InputError(
                    f"{results.get('img_path')} has height and width {[height, width]}, but one "
                    f"of its RLE masks has the size {mask['size']}. Correct the annotation."
                )
            rects.append(rle.rectangles(_run_lengths(mask, height, width), height))
        results["gt_masks"] = RectMasks.from_rects(rects, height, width)
