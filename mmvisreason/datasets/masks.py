"""Loads instance masks without drawing them."""

from typing import Any

from mmdet.datasets.transforms import LoadAnnotations

from mmvisreason.coco.segmentations import to_rle
from mmvisreason.errors import InputError
from mmvisreason.ops import rle
from mmvisreason.ops.rect_masks import RectMasks
from mmvisreason.registry import TRANSFORMS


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
            counts = to_rle(mask, height, width)["counts"]
            runs = rle.parse_counts(counts.encode() if isinstance(counts, str) else counts)
            rects.append(rle.rectangles(runs, height))
        results["gt_masks"] = RectMasks.from_rects(rects, height, width)
