"""Our steps of data pipelines."""

from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets import transforms

from mmvisreason.coco.segmentations import to_rle
from mmvisreason.errors import InputError
from mmvisreason.images import read_image
from mmvisreason.ops import rle
from mmvisreason.ops.rect_masks import RectMasks
from mmvisreason.registry import TRANSFORMS


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Decode ``img_path`` to an (H, W, 3) BGR ``img``, unless the sample has one already.

    Args:
        grey: Make it (H, W).
    """

    def __init__(self, grey: bool = False) -> None:
        self.grey = grey

    def transform(self, results: dict) -> dict:
        if "img" not in results:
            results["img"] = read_image(results["img_path"])
        if self.grey and results["img"].ndim == 3:
            results["img"] = cv2.cvtColor(results["img"], cv2.COLOR_BGR2GRAY)
        results["img_shape"] = results["ori_shape"] = results["img"].shape[:2]
        return results


@TRANSFORMS.register_module()
class LoadInstances(transforms.LoadAnnotations):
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


@TRANSFORMS.register_module()
class Resize(transforms.Resize):
    """mmdet's ``Resize``, whose ``scale_factor`` here includes that of the resizes before it."""

    def transform(self, results: dict) -> dict:
        earlier = results.get("scale_factor", (1, 1))
        results = super().transform(results)
        results["scale_factor"] = tuple(np.multiply(results["scale_factor"], earlier).tolist())
        return results


@TRANSFORMS.register_module()
class PackLabel(BaseTransform):
    """``PackInputs`` for training ``VSRAM``, with the bare label in place of a ``DataSample``.

    On digits, making and moving a ``DataSample`` costs more than the network does.
    """

    def transform(self, results: dict) -> dict:
        image = np.ascontiguousarray(np.atleast_3d(results["img"]).transpose(2, 0, 1))
        return dict(inputs=torch.from_numpy(image), data_samples=results["gt_label"])
