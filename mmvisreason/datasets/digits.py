"""Translated and cluttered digits, and a quick last step for pipelines of tiny images."""

from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform

from mmvisreason.datasets.classification import LabelledImages
from mmvisreason.errors import InputError
from mmvisreason.registry import DATASETS, TRANSFORMS

_SCRAP = 8  # Pixels.


@DATASETS.register_module()
class ClutteredDigits(LabelledImages):
    """Each digit at a random place on a black square, among scraps of others (arXiv 1406.6247).

    Training draws a new scene each time. In test mode, a scene depends on its index alone.

    Args:
        canvas: The square's side in pixels.
        scraps: How many 8×8 pieces of the split's digits to scatter. 0 gives translated digits.
    """

    def __init__(self, *args: Any, canvas: int = 60, scraps: int = 4, **kwargs: Any) -> None:
        self.canvas, self.scraps = canvas, scraps
        super().__init__(*args, **kwargs)

    def load_data_list(self) -> np.ndarray:
        kept = super().load_data_list()
        sides = self.images.shape[1:3]
        if not sides or min(sides) < _SCRAP or max(sides) > self.canvas or self.scraps < 0:
            raise InputError(
                f"{self.data_root}: ClutteredDigits needs MNIST's files or arrays, with images of "
                f"{_SCRAP} to canvas={self.canvas} pixels a side, and `scraps` of 0 or more."
            )
        return kept

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return ``gt_label`` and a grey (canvas, canvas) ``img``."""
        self.full_init()
        position, digits = self.data_list[idx], self.images[..., 0]
        count, height, width = digits.shape
        source: Any = np.random.default_rng(position) if self.test_mode else np.random
        # Each piece's digit and its corner there, and its corner on the canvas.
        room = [count, height - _SCRAP + 1, width - _SCRAP + 1, *[self.canvas - _SCRAP + 1] * 2]
        top, left = source.random(2) * (self.canvas - height + 1, self.canvas - width + 1)
        scene = np.zeros((self.canvas, self.canvas), np.uint8)
        scene[int(top) : int(top) + height, int(left) : int(left) + width] = digits[position]
        for digit, y, x, top, left in (source.random((self.scraps, 5)) * room).astype(int).tolist():
            area = scene[top : top + _SCRAP, left : left + _SCRAP]
            np.maximum(area, digits[digit, y : y + _SCRAP, x : x + _SCRAP], out=area)
        return dict(img=scene, gt_label=int(self.labels[position]), sample_idx=idx % len(self))


@TRANSFORMS.register_module()
class PackLabel(BaseTransform):
    """``PackInputs`` for training ``VSRAM``, with the bare label in place of a ``DataSample``.

    On digits, making and moving a ``DataSample`` costs more than the network does.
    """

    def transform(self, results: dict) -> dict:
        image = np.ascontiguousarray(np.atleast_3d(results["img"]).transpose(2, 0, 1))
        return dict(inputs=torch.from_numpy(image), data_samples=results["gt_label"])
