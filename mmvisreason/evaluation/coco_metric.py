"""COCO scores as an MMEngine metric."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmvisreason.coco.detections import Detections, write_results
from mmvisreason.coco.geometry import check_masks
from mmvisreason.coco.scores import KINDS, Scores, score
from mmvisreason.coco.segmentations import as_text
from mmvisreason.datasets.layouts import read_annotations
from mmvisreason.errors import InputError, RunError
from mmvisreason.problems import warn
from mmvisreason.registry import METRICS


class _Found(NamedTuple):
    """One image's N detections."""

    image_id: int | str
    labels: np.ndarray
    scores: np.ndarray
    corners: np.ndarray  # (N, 4) x1, y1, x2, y2.
    masks: list[dict]


@METRICS.register_module()
class CocoMetric(BaseMetric):
    """Score the images that were seen against the file of their ``mmvisreason.CocoDataset``.

    Args:
        metric: ``'bbox'``, ``'segm'`` or both.
        max_detections: How many detections an image and class count, in every figure.
        outfile_prefix: Also write ``<prefix>.bbox.json`` and ``<prefix>.segm.json``.
        format_only: Only write those files, as for a set without labels.
        ann_file: Not needed. If given, it must be the data set's.
    """

    default_prefix = "coco"

    def __init__(
        self,
        metric: str | Sequence[str] = "bbox",
        max_detections: int = 100,
        outfile_prefix: str | None = None,
        ann_file: str | None = None,
        prefix: str | None = None,
        format_only: bool = False,
    ) -> None:
        super().__init__(collect_device="gpu", prefix=prefix)  # "gpu": over the process group.
        self.kinds = [metric] if isinstance(metric, str) else list(metric)
        if not self.kinds or not set(self.kinds) <= set(KINDS) or max_detections <= 10:
            raise InputError(
                "CocoMetric takes metric='bbox' or 'segm', and max_detections over 10."
            )
        if format_only and not outfile_prefix:
            raise InputError("CocoMetric with format_only writes files. Set `outfile_prefix`.")
        self.format_only = format_only
        self.scored: dict[str, Scores] = {}  # The latest, by kind.
        self.max_detections = max_detections
        self.outfile_prefix = outfile_prefix
        self.ann_file = ann_file

    @BaseMetric.dataset_meta.setter
    def dataset_meta(self, meta: dict) -> None:
        """Bind the truth as the loop is built, so that a fault in it shows before training."""
        if "ann_file" not in meta:
            raise InputError("mmvisreason.CocoMetric needs a mmvisreason.CocoDataset. Use both.")
        if self.ann_file and Path(self.ann_file).resolve() != Path(meta["ann_file"]).resolve():
            raise InputError(
                f"The evaluator's ann_file is {self.ann_file}, but its data set reads "
                f"{meta['ann_file']}. Remove the evaluator's, or set it to None: it follows."
            )
        self._dataset_meta = meta
        self.truth = truth = read_annotations(meta["ann_file"], meta.get("layout"))
        if not (len(truth.boxes) or self.format_only):
            truth.refuse("it has no annotations to score against. Use a labelled split")
        if "segm" in self.kinds and not self.format_only:
            check_masks(truth, range(len(truth.boxes)))
        position = {name: at for at, name in enumerate(truth.names)}
        self._category_of = np.array([position.get(name, -1) for name in meta["classes"]])

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            found = sample["pred_instances"]
            self.results.append(
                _Found(
                    sample["img_id"],
                    found["labels"].cpu().numpy(),
                    found["scores"].float().cpu().numpy(),
                    found["bboxes"].float().cpu().numpy(),
                    as_text(found["masks"]) if "segm" in self.kinds else [],
                )
            )

    def compute_metrics(self, results: list[_Found]) -> dict[str, float]:
        images = [self.truth.image_index[found.image_id] for found in results]
        image_of = np.repeat(images, [len(found.labels) for found in results])
        category_of = self._category_of[np.concatenate([found.labels for found in results])]
        scores = np.concatenate([found.scores for found in results], dtype=np.float64)
        boxes = np.concatenate([found.corners for found in results], dtype=np.float64)
        boxes[:, 2:] -= boxes[:, :2]
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            raise RunError("The model's detections are not finite. Try `--precision fp32`.")
        keep = category_of >= 0
        if not keep.all():
            warn(
                self.truth.path, f"{(~keep).sum()} detections are of classes that it does not list"
            )

        metrics: dict[str, float] = {}
        for kind in self.kinds:
            detections = Detections(image_of[keep], category_of[keep], scores[keep])
            if kind == "bbox":
                detections.boxes = boxes[keep]
            else:
                masks = [mask for found in results for mask in found.masks]
                detections.masks = [masks[at] for at in np.flatnonzero(keep).tolist()]
            if self.outfile_prefix:
                write_results(Path(f"{self.outfile_prefix}.{kind}.json"), self.truth, detections)
            if self.format_only:
                print_log(f"The detections are in {self.outfile_prefix}.{kind}.json.", "current")
                continue
            self.scored[kind] = scored = score(
                self.truth,
                detections,
                kind,
                categories=self._category_of[self._category_of >= 0].tolist(),
                images=images,
                limit=self.max_detections,
            )
            print_log(str(scored), "current")
            metrics |= scored.metrics()
        return metrics
