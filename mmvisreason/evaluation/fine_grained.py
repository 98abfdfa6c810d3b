"""How ACNet uses its leaves, and how much of an image VSRAM reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric

from mmvisreason.registry import METRICS


@METRICS.register_module()
class LeafUse(BaseMetric):
    """For each leaf i, its mean path probability ``share_i`` and its own ``top1_i`` in percent.

    ``chosen_i`` is the fraction of the images whose likeliest leaf it is.
    """

    default_prefix = "leaves"

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            right = sample["leaf_labels"] == sample["gt_label"]
            self.results.append((sample["path_probs"].tolist(), right.tolist()))

    def compute_metrics(self, results: list) -> dict[str, float]:
        paths, right = map(np.array, zip(*results, strict=True))
        chosen = np.bincount(paths.argmax(1), minlength=paths.shape[1]) / len(paths)
        figures = dict(share=paths.mean(0), chosen=chosen, top1=right.mean(0) * 100)
        return {
            f"{name}_{leaf}": float(value)
            for name, values in figures.items()
            for leaf, value in enumerate(values)
        }


@METRICS.register_module()
class GlimpseArea(BaseMetric):
    """A glimpse's mean ``area`` as a fraction of the image's, with the fixed first glimpse.

    ``chosen_area`` leaves that one out. Of a retina, both count the innermost square.
    """

    default_prefix = "glimpses"

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results.extend(sample["glimpses"][:, 2].tolist() for sample in data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        areas = np.square(results)
        chosen = dict(chosen_area=float(areas[:, 1:].mean())) if areas.shape[1] > 1 else {}
        return dict(area=float(areas.mean()), **chosen)
