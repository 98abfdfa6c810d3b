"""A mirror turns a left arm into a right one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.datasets import transforms

from mmvisreason.registry import TRANSFORMS


@TRANSFORMS.register_module()
class RandomFlip(transforms.RandomFlip):
    """mmdet's ``RandomFlip``, which also exchanges the two labels of each pair in ``sides``."""

    def __init__(self, sides: Sequence[Sequence[int]] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.opposite = {own: other for pair in sides for own, other in (pair, pair[::-1])}

    def _flip(self, results: dict[str, Any]) -> None:
        super()._flip(results)
        if "gt_bboxes_labels" in results:
            labels = [self.opposite.get(own, own) for own in results["gt_bboxes_labels"].tolist()]
            results["gt_bboxes_labels"] = np.array(labels, np.int64)
