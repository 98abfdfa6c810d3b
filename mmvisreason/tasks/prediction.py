"""What a model says about one image."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


@dataclass
class Prediction:
    """N rows: detections or the likeliest classes, best first, or the given regions in order.

    Attributes:
        path: The image's file, or None for an array.
        size: Its height and width.
        labels, classes, scores: (N,) class numbers, names and confidences.
        bboxes: (N, 4) x1, y1, x2, y2 in the image's pixels. None from an image classifier.
        masks: N COCO RLEs, for ``pycocotools.mask.decode``. None without a mask head.
        explanation: What the model's ``explain`` returned, if that was asked for.
        error: Why the image could not be used. There are then no rows.
        image: The BGR pixels, while they are at hand.
    """

    path: Path | None
    size: tuple[int, int] | None = None
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    classes: list[str] = field(default_factory=list)
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    bboxes: np.ndarray | None = None
    masks: list[dict[str, Any]] | None = None
    explanation: Any = field(default=None, repr=False)
    error: str | None = None
    image: np.ndarray | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the record of ``predictions.json``."""
        name = None if self.path is None else str(self.path)
        if self.size is None:
            return dict(image=name, error=self.error)
        record = dict(image=name, height=self.size[0], width=self.size[1], classes=self.classes)
        arrays = dict(labels=self.labels, scores=self.scores, bboxes=self.bboxes)
        record |= {key: array.tolist() for key, array in arrays.items() if array is not None}
        return record if self.masks is None else record | dict(masks=self.masks)
