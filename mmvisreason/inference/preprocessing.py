"""Bring an image through a config's test pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import Compose
from mmdet.structures.bbox import HorizontalBoxes

from mmvisreason.config.nodes import type_name
from mmvisreason.images import BadImage, read_image
from mmvisreason.inference.sources import Source
from mmvisreason.tasks.detection_pipelines import ANNOTATION_LOADERS
from mmvisreason.tasks.prediction import Prediction

_MAX_ASPECT = 100  # Beyond, a resize leaves no pixel on one side, or gigabytes on the other.


@dataclass
class Loaded:
    """A prediction yet to be filled in, and the pipeline's output unless the image is bad."""

    prediction: Prediction
    sample: dict[str, Any] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width that the network sees."""
        return tuple(self.sample["inputs"].shape[-2:]) if self.sample else (0, 0)


class Loader:
    """A test ``pipeline`` that starts from pixels, and loads no annotations."""

    def __init__(self, pipeline: list[dict[str, Any]]) -> None:
        self._color_type, steps = "color", []
        for step in pipeline:
            if type_name(step) == "LoadImageFromFile":
                self._color_type = step.get("color_type", "color")
                steps.append(dict(step, type="mmdet.LoadImageFromNDArray"))
            elif type_name(step) not in ANNOTATION_LOADERS:
                steps.append(step)
        self._pipeline = Compose(steps)

    def read(self, source: Source) -> np.ndarray:
        """Return a file's or an array's pixels, in the colours that the pipeline starts from."""
        if isinstance(source, Path):
            return read_image(source, self._color_type)
        is_grey = source.shape[2:] != (3,)
        if is_grey == self._color_type.startswith("grayscale") or not source.size:
            return source
        return cv2.cvtColor(source, cv2.COLOR_GRAY2BGR if is_grey else cv2.COLOR_BGR2GRAY)

    def __call__(self, job: tuple[int, Source], find_boxes: Callable | None) -> Loaded:
        """Load a numbered image. A bad one gets its ``error``."""
        index, source = job
        path = source if isinstance(source, Path) else None
        name, boxes = str(path or f"Array {index}"), None
        try:
            image = self.read(source)
            size = (image.shape[0], image.shape[1])
            if max(size) >= _MAX_ASPECT * min(size):
                raise BadImage(f"{name} has height and width {size}, which is too narrow")
            record = dict(img=image, img_shape=size, ori_shape=size)
            if find_boxes is not None:
                boxes = find_boxes(index, path, size)
                record["gt_bboxes"] = HorizontalBoxes(boxes, clone=True)
        except BadImage as error:
            return Loaded(Prediction(path, error=str(error)))
        return Loaded(Prediction(path, size, bboxes=boxes, image=image), self._pipeline(record))
