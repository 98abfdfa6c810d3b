"""COCO's twelve figures and per-class AP. The only module that calls the matching library."""

from collections.abc import Sequence
from dataclasses import dataclass

import hotcoco
import numpy as np

from mmvisreason.coco.annotations import CocoFile
from mmvisreason.coco.detections import Detections
from mmvisreason.text import format_table

KINDS = ("bbox", "segm")
UNDEFINED = -1.0  # As pycocotools reports a figure for which there is no object.
_SIZES = ("s", "m", "l")
_IOU_50, _IOU_75 = 0, 5  # Positions among the ten thresholds.


@dataclass
class Scores:
    """The figures of one kind, as fractions, in pycocotools' order and under mmdet's names."""

    kind: str
    limit: int
    summary: dict[str, float]
    per_class: dict[str, float]
    curves: dict[str, np.ndarray]  # By class: the precision at IoU 0.5 for 101 recalls.

    def metrics(self) -> dict[str, float]:
        """Flatten to keys such as ``bbox_mAP_50`` and ``bbox_mAP/person``."""
        classes = {f"mAP/{name}": value for name, value in self.per_class.items()}
        return {f"{self.kind}_{key}": value for key, value in (self.summary | classes).items()}

    def __str__(self) -> str:
        def rows(figures: dict[str, float]) -> list[tuple[str, str]]:
            return [(key, "-" if v == UNDEFINED else f"{v:.3f}") for key, v in figures.items()]

        return "\n".join(
            [
                f"COCO {self.kind}, at most {self.limit} detections an image and class",
                format_table(("figure", "value"), rows(self.summary), across=4),
                format_table(("class", "AP"), rows(self.per_class), across=4),
            ]
        )


def _mean(values: np.ndarray) -> float:
    defined = values[values > UNDEFINED]
    return float(defined.mean()) if defined.size else UNDEFINED


def _load(
    truth: CocoFile, found: Detections, kind: str, numbers: np.ndarray
) -> tuple[hotcoco.COCO, hotcoco.COCO]:
    """Hand both sides to the library, with image ``numbers`` and category positions as ids."""
    sizes = zip(numbers.tolist(), truth.sizes.tolist(), strict=True)
    objects = hotcoco.COCO.from_arrays(
        [dict(id=number, height=height, width=width) for number, (height, width) in sizes],
        [dict(id=position + 1, name=name) for position, name in enumerate(truth.names)],
        numbers[truth.image_of],
        truth.category_of + 1,
        truth.boxes,
        area=truth.areas,
        iscrowd=truth.crowd,
        segmentation=list(map(truth.rle, range(len(truth.boxes)))) if kind == "segm" else None,
    )
    count = len(found.scores)
    if found.boxes is not None:
        boxes = found.boxes
    else:
        boxes = hotcoco.mask.toBbox(found.masks or []).reshape(count, 4)
    table = np.column_stack([numbers[found.image_of], boxes, found.scores, found.category_of + 1])
    results = objects.load_res(table, segmentation=found.masks if kind == "segm" else None)
    if count:  # As in pycocotools, a detection's size is its box's if it has one.
        masks = found.masks or []
        areas = hotcoco.mask.area(masks) if found.boxes is None else boxes[:, 2] * boxes[:, 3]
        results.update_anns(ids=np.arange(1, count + 1), area=areas.astype(np.float64))
    return objects, results


def score(
    truth: CocoFile,
    found: Detections,
    kind: str,
    *,
    categories: Sequence[int] | None = None,
    images: Sequence[int] | None = None,
    limit: int = 100,
) -> Scores:
    """Score ``found`` on some ``categories`` and ``images``, given as positions, or on all."""
    # Equal scores rank by image id, so the images are numbered in that order.
    ids = truth.image_ids
    by_id = sorted(range(len(ids)), key=lambda at: (isinstance(ids[at], str), ids[at]))
    numbers = np.argsort(by_id) + 1
    chosen = sorted(range(len(truth.names)) if categories is None else categories)

    matching = hotcoco.COCOeval(*_load(truth, found, kind, numbers), kind)
    matching.params.cat_ids = [position + 1 for position in chosen]
    matching.params.max_dets = [1, 10, limit]
    if images is not None:
        matching.params.img_ids = np.unique(numbers[list(images)]).tolist()
    matching.evaluate()
    matching.accumulate()
    tables = matching.eval or {}
    precision = np.asarray(tables["precision"])[..., -1]  # (IoU, recall, class, size)
    recall = np.asarray(tables["recall"])  # (IoU, class, size, limit)
    summary = {
        "mAP": precision[..., 0],
        "mAP_50": precision[_IOU_50, ..., 0],
        "mAP_75": precision[_IOU_75, ..., 0],
        **{f"mAP_{size}": precision[..., at] for at, size in enumerate(_SIZES, 1)},
        **{f"AR@{most}": recall[..., 0, at] for at, most in enumerate((1, 10, limit))},
        **{f"AR_{size}@{limit}": recall[..., at, -1] for at, size in enumerate(_SIZES, 1)},
    }
    per_class = {truth.names[c]: _mean(precision[:, :, at, 0]) for at, c in enumerate(chosen)}
    curves = {truth.names[c]: precision[_IOU_50, :, at, 0].copy() for at, c in enumerate(chosen)}
    means = {key: _mean(values) for key, values in summary.items()}
    return Scores(kind, limit, means, per_class, curves)
