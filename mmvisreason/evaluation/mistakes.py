"""What a model confuses, and where: the material of a test's plots."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from hotcoco import mask as mask_tools
from mmengine.evaluator import BaseMetric

from mmvisreason.coco.scores import UNDEFINED, Scores
from mmvisreason.evaluation.region_metric import interpolated_precision

MIN_SCORE, MIN_IOU = 0.3, 0.5  # For a detection to count, and to match an object.
NOTHING = -1  # The label that a missed object gets, and that a false detection deserves.
RECALLS = np.linspace(0, 1, 101)
_CLASSES_AT_ONCE = 128


class Answers(NamedTuple):
    """One image's N decisions. An image classifier makes one, and has no boxes."""

    labels: np.ndarray
    scores: np.ndarray
    boxes: np.ndarray | None = None  # (N, 4) x1, y1, x2, y2.
    truth: np.ndarray | None = None  # A detector's is known only after `match`.
    probabilities: np.ndarray | None = None  # (N, C). Not from a detector.


class KeepAnswers(BaseMetric):
    """Scores nothing, but leaves each image's ``answers`` on rank 0, in the data set's order.

    Args:
        read: Takes them from the model's output for an image.
    """

    default_prefix = "answers"

    def __init__(self, read: Callable[[dict[str, Any]], Answers]) -> None:
        super().__init__()
        self.read = read
        self.answers: list[Answers] = []

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results.extend(map(self.read, data_samples))

    def compute_metrics(self, results: list[Answers]) -> dict[str, float]:
        self.answers = results
        return {}


def _xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], dtype=np.float64)


def match(found: Answers, objects: Sequence[dict[str, Any]]) -> Answers:
    """Give detections their truth, and add a row for each missed one of a data set's ``objects``.

    Detections first take objects of their own class, the surest first, as in COCO's scores. The
    others then take what is left, of any class. One that lies in a crowd of its class is dropped.
    """
    boxes = np.array([one["bbox"] for one in objects]).reshape(-1, 4)
    labels = np.array([one["bbox_label"] for one in objects], np.int64)
    crowd = np.array([one["ignore_flag"] for one in objects], bool)
    own: Any = found.boxes
    overlap = mask_tools.iou(_xywh(own), _xywh(boxes), crowd.astype(np.uint8))
    overlap = np.reshape(overlap, (len(own), len(boxes)))
    near, same = overlap >= MIN_IOU, found.labels[:, None] == labels
    truth, free = np.full(len(own), NOTHING), ~crowd

    def take(allowed: np.ndarray) -> None:
        for row in np.argsort(-found.scores, kind="stable"):
            if truth[row] == NOTHING and (choices := allowed[row] & free).any():
                column = (overlap[row] * choices).argmax()
                truth[row], free[column] = labels[column], False

    take(near & same)
    kept = (truth != NOTHING) | ~(near & same & crowd).any(1)
    take(near & kept[:, None])
    return Answers(
        np.concatenate([found.labels[kept], np.full(free.sum(), NOTHING)]),
        np.concatenate([found.scores[kept], np.zeros(free.sum())]),
        np.concatenate([own[kept], boxes[free]]),
        np.concatenate([truth[kept], labels[free]]),
    )


@dataclass
class Curves:
    """The classes that occur in the truth, by label: AP, and the precision at each of `RECALLS`."""

    average_precision: dict[int, float]
    precision: dict[int, np.ndarray]


def coco_curves(scores: Scores, classes: Sequence[str]) -> Curves:
    """Take a detector's curves from its COCO scores."""
    names = enumerate(classes)
    present = {at: name for at, name in names if scores.per_class.get(name, UNDEFINED) != UNDEFINED}
    tables: Any = (scores.per_class, scores.curves)
    return Curves(*({at: table[name] for at, name in present.items()} for table in tables))


def one_against_rest(answers: Sequence[Any]) -> Curves:
    """Rank all of a classifier's images or regions by each class's probability."""
    truth, curves = np.concatenate([one.truth for one in answers]), Curves({}, {})
    present = np.unique(truth)
    for start in range(0, len(present), _CLASSES_AT_ONCE):
        chunk = present[start : start + _CLASSES_AT_ONCE]
        columns = np.concatenate([one.probabilities.take(chunk, 1) for one in answers]).T.copy()
        for label, column in zip(chunk.tolist(), columns, strict=True):
            precision = interpolated_precision(column, truth == label)
            needed = np.ceil(RECALLS * len(precision) - 1e-9).clip(min=1).astype(int)
            curves.average_precision[label] = float(precision.mean())
            curves.precision[label] = precision[needed - 1]
    return curves


def confusions(answers: Sequence[Any]) -> Counter[tuple[int, int]]:
    """Count the pairs of true and predicted label."""
    pairs = (zip(one.truth.tolist(), one.labels.tolist(), strict=True) for one in answers)
    return Counter(pair for image in pairs for pair in image)


def worst(answers: Sequence[Any], count: int) -> list[int]:
    """Return the images with the most wrong decisions and, among equals, the surest ones."""
    wrong = [one.scores[one.truth != one.labels] for one in answers]
    flawed = [image for image, scores in enumerate(wrong) if len(scores)]
    return sorted(flawed, key=lambda image: (-len(wrong[image]), -wrong[image].sum()))[:count]
