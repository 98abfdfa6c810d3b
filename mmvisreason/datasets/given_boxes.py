"""The boxes that a region classifier is to label. An image may have ``most`` of them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from mmvisreason.datasets.coco import CocoDataset
from mmvisreason.errors import InputError
from mmvisreason.images import BadImage, size_fault
from mmvisreason.text import clean_name


def _few(boxes: np.ndarray, most: int, image: object) -> np.ndarray:
    if len(boxes) > most:
        raise BadImage(f"{image} has over {most} regions. Cut it into tiles")
    return boxes


class _Records(CocoDataset):
    """The objects that ``test`` would take from a file, wherever its images are."""

    def check_files(self) -> None:
        self._paths = np.array(self.file.file_names, StringDType())


class BoxFile:
    """Finds an image's boxes in a COCO annotation file, by the end of its path."""

    def __init__(self, path: str | Path, crowds: bool, most: int) -> None:
        self._path, self._crowds, self._most = Path(path).expanduser(), crowds, most
        self._records = _Records(ann_file=str(self._path), test_mode=True)
        self._by_name: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        for index, name in enumerate(self._records.file.file_names):
            parts = clean_name(name).split("/")
            self._by_name[parts[-1]].append((index, parts))

    def _find(self, image: Path) -> int:
        """Return the record with the image's name and, of several, the most of its folders."""
        own = clean_name(image.absolute().as_posix()).split("/")

        def shared(parts: list[str]) -> int:
            return next((n for n in range(len(parts), 0, -1) if parts[-n:] == own[-n:]), 0)

        depths = {index: shared(parts) for index, parts in self._by_name.get(own[-1], [])}
        best = [index for index, depth in depths.items() if depth == max(depths.values())]
        if len(best) != 1:
            fault = f"matches {len(best)} images" if best else "is not among the images"
            raise BadImage(f"{image} {fault} of {self._path}", damaged=False)
        return best[0]

    def __call__(self, index: int, source: Path | None, size: tuple[int, int]) -> np.ndarray:
        """Return the (R, 4) x1, y1, x2, y2 of an image of ``size`` (height, width)."""
        if source is None:
            raise InputError("An array has no name to find its boxes by. Pass them as arrays too.")
        record = self._records.get_data_info(self._find(source))
        if fault := size_fault(str(source), size, (record["height"], record["width"])):
            raise fault
        objects = [one for one in record["instances"] if self._crowds or not one["ignore_flag"]]
        boxes = np.array([one["bbox"] for one in objects], np.float32).reshape(-1, 4)
        return _few(boxes, self._most, source)


class BoxList:
    """Hands out one array of boxes for each image, in order."""

    def __init__(self, boxes: Sequence[Any] | np.ndarray, most: int) -> None:
        self._boxes, self._most = boxes, most

    def __len__(self) -> int:
        return len(self._boxes)

    def __call__(self, index: int, source: Path | None, size: tuple[int, int]) -> np.ndarray:
        """Return the checked (R, 4) x1, y1, x2, y2 of image ``index``."""
        if index >= len(self):
            raise InputError(f"`boxes` ends after {index} images. Give each image its array.")
        boxes = np.array(self._boxes[index], np.float32)
        boxes = boxes if boxes.size else boxes.reshape(0, 4)
        if boxes.shape[1:] != (4,) or not (boxes[:, 2:] > boxes[:, :2]).all():
            raise InputError(
                f"boxes[{index}] must be (R, 4), as x1, y1, x2, y2 in pixels with x2 > x1 and "
                "y2 > y1. Pass a list with one such array for each image."
            )
        return _few(boxes, self._most, source or f"Array {index}")
