"""A label for each given box. The data, and most else, is a detector's."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from mmvisreason.config.nodes import type_name, walk
from mmvisreason.datasets.given_boxes import BoxFile, BoxList
from mmvisreason.errors import InputError
from mmvisreason.evaluation.mistakes import Answers
from mmvisreason.models.ivr.region_classifier import MAX_REGIONS, TOO_MANY_REGIONS
from mmvisreason.problems import fault
from mmvisreason.tasks.detection import Detection
from mmvisreason.tasks.detection_pipelines import ANNOTATION_LOADERS
from mmvisreason.tasks.prediction import Prediction
from mmvisreason.tasks.task import Task


class RegionClassification(Detection):
    name = "region classification"
    plotted_metric = "RegionMetric"
    matching_rule = ""
    add_tta, judge = Task.add_tta, Task.judge

    def prepare(self, cfg: Config, splits: Sequence[str], *, whole_masks: bool) -> list[str]:
        if not (splits or whole_masks):
            cfg.model.pop("missing", None)  # Prediction labels every box that it is given.
        for split in splits:
            steps = [type_name(node) for _, node in walk(cfg[f"{split}_dataloader"].dataset)]
            loads = [at for at, name in enumerate(steps) if name in ANNOTATION_LOADERS]
            if not loads or any("Resize" in name for name in steps[: loads[0]]):
                what = f"{split}_dataloader.dataset.pipeline must load the boxes before it resizes"
                fault(cfg.filename, what, "They are an input: make LoadAnnotations its second step")
        return super().prepare(cfg, splits, whole_masks=whole_masks)

    def check(self, cfg: Config, datasets: Mapping[str, Sequence[Any]], *, thorough: bool) -> None:
        super().check(cfg, datasets, thorough=thorough)
        for file in (dataset.file for parts in datasets.values() for dataset in parts):
            if crowded := np.flatnonzero(np.bincount(file.image_of) > MAX_REGIONS).tolist():
                fault(file.path, *TOO_MANY_REGIONS, map(file.image_name, crowded))

    def set_up_drawing(self, hook: Any) -> None:
        hook.min_score = 0

    def answers(self, sample: dict[str, Any]) -> Answers:
        found = sample["pred_instances"]
        rows = (found[key].cpu().numpy() for key in ("labels", "scores", "bboxes", "truth"))
        return Answers._make([*rows, found["probabilities"][:, -1].cpu().numpy().copy()])

    def box_finder(self, model: Any, boxes: Any) -> Callable[..., np.ndarray]:
        if boxes is None:
            raise InputError("A region classifier labels given boxes. Pass `--boxes COCO_FILE`.")
        if isinstance(boxes, str | Path):
            return BoxFile(boxes, model.crowds, MAX_REGIONS)
        return BoxList(boxes, MAX_REGIONS)

    def draw(
        self, image: np.ndarray, prediction: Prediction, classes: Sequence[str], min_score: float
    ) -> np.ndarray:
        return super().draw(image, prediction, classes, 0)
