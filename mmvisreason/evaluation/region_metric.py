"""The four scores of region classification, as IVR's authors compute them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmvisreason.errors import InputError, RunError
from mmvisreason.registry import METRICS
from mmvisreason.text import format_table

SCORES = ("instance_AP", "instance_AC", "class_AP", "class_AC")
_CLASSES_AT_ONCE = 128


def interpolated_precision(scores: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Return the best precision from each of the (N,) `hits` on, by rank. Ties keep their order."""
    contenders = scores >= scores.min(where=hits, initial=np.inf)  # No others affect a hit's rank.
    ranks = np.flatnonzero(hits[contenders][np.argsort(-scores[contenders], kind="stable")]) + 1
    precision = np.arange(1, len(ranks) + 1) / ranks
    return np.maximum.accumulate(precision[::-1])[::-1]


def average_precision(scores: np.ndarray, hits: np.ndarray, wanted: int) -> float:
    """Return the interpolated AP of (N,) `hits` out of `wanted`."""
    return float(interpolated_precision(scores, hits).sum() / wanted)


def region_scores(
    parts: Sequence[np.ndarray], labels: np.ndarray
) -> tuple[dict[str, float], dict[int, float]]:
    """Return `SCORES`, and the AP of each label that occurs.

    Args:
        parts: (n, C) probabilities, N rows in all. They are never copied whole.
        labels: (N,).
    """
    right = np.concatenate([part.argmax(1) for part in parts]) == labels
    of_truth, by_class = np.empty(len(labels), parts[0].dtype), {}
    present, counts = np.unique(labels, return_counts=True)
    for start in range(0, len(present), _CLASSES_AT_ONCE):
        chunk = present[start : start + _CLASSES_AT_ONCE]
        columns = np.concatenate([part[:, chunk].T for part in parts], axis=1)
        for label, column in zip(chunk.tolist(), np.ascontiguousarray(columns), strict=True):
            hits = labels == label
            of_truth[hits] = column[hits]
            by_class[label] = average_precision(column, hits, int(hits.sum()))
    values = (
        average_precision(of_truth, right, len(labels)),
        right.mean(),
        np.mean(list(by_class.values())),
        (np.bincount(labels, right)[present] / counts).mean(),
    )
    return dict(zip(SCORES, map(float, values), strict=True)), by_class


class _Image(NamedTuple):
    probabilities: dict[str, np.ndarray]  # (R, C) by stage.
    labels: np.ndarray
    given: int  # Regions, with the missing ones.


@METRICS.register_module()
class RegionMetric(BaseMetric):
    """Scores the predictions of `RegionClassifier`, as fractions.

    Args:
        rounds: Also score each round of each module. Each prediction that is scored takes four
            bytes a region and class until the end.
    """

    default_prefix = "region"

    def __init__(self, rounds: bool = True, prefix: str | None = None) -> None:
        super().__init__(collect_device="gpu", prefix=prefix)  # "gpu": over the process group.
        self.rounds = rounds

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            found = sample["pred_instances"]
            stages = zip(found["stages"], found["probabilities"].cpu().unbind(1), strict=True)
            probabilities = {
                name: own.numpy().copy()
                for name, own in stages
                if self.rounds or name in ("baseline", "final")
            }
            self.results.append(_Image(probabilities, found["truth"].cpu().numpy(), found["given"]))

    def compute_metrics(self, results: list[_Image]) -> dict[str, float]:
        labels = np.concatenate([image.labels for image in results])
        if not len(labels):
            raise InputError(
                "No region is left to score. Use a labelled split. With model.missing, lower "
                "`min_iou`, and check that the proposals are for these images."
            )
        if not all(np.isfinite(image.probabilities["final"]).all() for image in results):
            raise RunError("The model's predictions are not finite. Try `--precision fp32`.")
        metrics: dict[str, float] = {}
        rows = []
        for stage in results[0].probabilities:
            scores, by_class = region_scores([own.probabilities[stage] for own in results], labels)
            rows.append([stage, *(f"{100 * value:.1f}" for value in scores.values())])
            folder = "" if stage == "final" else f"{stage}/"
            metrics |= {folder + key: value for key, value in scores.items()}
        names = self.dataset_meta["classes"]
        metrics |= {f"class_AP/{names[label]}": value for label, value in by_class.items()}
        given = sum(image.given for image in results)
        if given != len(labels):
            metrics["kept_share"] = len(labels) / given
        title = f"{len(labels)} regions of {len(by_class)} classes, in %:"
        print_log(f"{title}\n{format_table(['prediction', *SCORES], rows)}", "current")
        return metrics
