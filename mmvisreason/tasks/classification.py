"""One label for each image, from mmpretrain's classifiers and their kind of data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.registry import DATASETS
from torch import Tensor

from mmvisreason.config.nodes import as_list, class_of, datasets_of, lookup, type_name
from mmvisreason.datasets import LabelledImages
from mmvisreason.datasets.layouts import Split, find_split
from mmvisreason.evaluation.mistakes import Answers
from mmvisreason.problems import fault
from mmvisreason.tasks.prediction import Prediction
from mmvisreason.tasks.task import Source, Task
from mmvisreason.visualization.painting import paint_ranking

_TOP_CLASSES = 5
_PLAIN = ("ImageClassifier", "GlobalAveragePooling", "LinearClsHead")


def _found(dataset: Any) -> Split | None:
    """Find the data of one of our data sets. mmpretrain's find their own."""
    if issubclass(class_of(dataset, DATASETS), LabelledImages):
        return find_split(Path(dataset.data_root).expanduser(), dataset.split, "labels")[1]
    return None


class Classification(Task):
    name = "image classification"
    shares_batch = True
    plotted_metric = "Accuracy"

    def open(self, cfg: Config, dataset: Any) -> Source:
        """Bare labels take the stated names, or else their numbers."""
        if not (found := _found(dataset)):
            return super().open(cfg, dataset)
        names = found.names or cfg.metainfo.classes or map(str, range(cfg.model.head.num_classes))
        return Source(found.source, dict.fromkeys(names, 1))

    def prepare(self, cfg: Config, splits: Sequence[str], *, whole_masks: bool) -> list[str]:
        uses: dict[Path, str] = {}
        for split in splits:
            for dataset in datasets_of(cfg, split).values():
                found = _found(dataset)
                own = found and not found.holds_both and found.source
                if own and uses.setdefault(own, dataset.split) != dataset.split:
                    fix = "Divide it into train/ and val/, or pass `--no-validate`"
                    fault(own, "it holds one set of class folders", fix)
            for metric in as_list(cfg.get(f"{split}_evaluator")):
                if type_name(metric) == "Accuracy" and "topk" in metric:
                    ranks = [k for k in as_list(metric.topk) if k <= len(cfg.metainfo.classes)]
                    metric.topk = tuple(ranks) or (1,)
        return []

    def input_widths(self, cfg: Config, widths: list[int]) -> dict[str, Any]:
        parts = tuple(type_name(lookup(cfg, key)) for key in ("model", "model.neck", "model.head"))
        key = getattr(class_of(cfg.model), "width_key", parts == _PLAIN and "head.in_channels")
        return {f"model.{key}": widths[-1]} if key and parts[1] in ("", _PLAIN[1]) else {}

    def answers(self, sample: dict[str, Any]) -> Answers:
        scores = sample["pred_score"].float().cpu().numpy()[None]
        truth = sample["gt_label"].cpu().numpy()
        return Answers(scores.argmax(1), scores.max(1), None, truth, scores)

    def read(self, output: Any, prediction: Prediction) -> None:
        scores = output.pred_score.float().cpu().numpy()
        order = np.argsort(-np.nan_to_num(scores, nan=np.inf), stable=True)
        prediction.labels = order[:_TOP_CLASSES]
        prediction.scores = scores[prediction.labels]

    def draw(
        self, image: np.ndarray, prediction: Prediction, classes: Sequence[str], min_score: float
    ) -> np.ndarray:
        return paint_ranking(image, prediction.classes, prediction.scores)

    def explain(self, model: Any, inputs: Tensor, samples: list, seen: list[Tensor]) -> list[Any]:
        arrays = {k: v.float().cpu().numpy() for k, v in model.explain(inputs, samples).items()}
        return [
            model.explanation_type(
                {key: array[at] for key, array in arrays.items()},
                input=image.permute(1, 2, 0).numpy(),
            )
            for at, image in enumerate(seen)
        ]
