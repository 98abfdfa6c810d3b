"""Test-time flipping for classes that have a side."""

from collections.abc import Sequence
from typing import Any

from mmdet.models.test_time_augs import DetTTAModel
from mmdet.structures import DetDataSample

from mmvisreason.registry import MODELS


@MODELS.register_module()
class SidedTTAModel(DetTTAModel):
    """mmdet's ``DetTTAModel``, which first gives a mirror's detections their own side back.

    Args:
        sides: The pairs of labels that a flip exchanges.
    """

    def __init__(self, sides: Sequence[Sequence[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sides = sides

    def _merge_single_sample(self, data_samples: list[DetDataSample]) -> DetDataSample:
        for view in data_samples:
            if view.flip:
                seen = labels = view.pred_instances.labels
                for first, second in self.sides:
                    labels = labels.masked_fill(seen == first, second)
                    labels = labels.masked_fill(seen == second, first)
                view.pred_instances.labels = labels
        return super()._merge_single_sample(data_samples)
