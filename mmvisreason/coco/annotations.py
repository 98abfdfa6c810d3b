"""One checked, read-only view of a COCO annotation file, for training and scoring alike."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from hotcoco import mask as mask_tools
from mmengine.logging import print_log

from mmvisreason.coco.records import Annotation, Category, Document, Id, canonical, read_records
from mmvisreason.coco.segmentations import Segmentation, parse_segmentation, to_rle
from mmvisreason.errors import InputError


def clean_name(name: object) -> str:
    """Give a class name one spelling of its accents, and no outer spaces."""
    return unicodedata.normalize("NFC", str(name)).strip()


def some(values: Iterable[object], limit: int = 5) -> str:
    """List the first few of ``values`` for a message."""
    items = [repr(value) for value in values]
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def look_up(ids: Sequence[Id], index: Mapping[Any, int]) -> np.ndarray:
    """Return the position of each id, or -1."""
    return np.array(
        [index[i] if i in index else index.get(canonical(i), -1) for i in ids], np.int64
    )


class CocoFile:
    """Images, categories and objects, as flat arrays that loader workers share without copying.

    Attributes:
        image_ids, file_names: By image, in the file's order.
        sizes: (images, 2) height and width in pixels.
        category_ids, names: By category, in the order of the ids.
        image_of, category_of: (objects,) positions in the above.
        boxes: (objects, 4) x, y, width and height in pixels.
        areas, crowd, ignored: (objects,).
        remarks: What was filled in, for the log.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.remarks: list[str] = []
        document = read_records(path, Document, "a COCO annotation file")
        images, objects = document.images, document.annotations
        if not images:
            self.refuse("`images` is empty. Export the data again")
        self.image_ids = [canonical(image.id) for image in images]
        self.file_names = [image.file_name.replace("\\", "/") for image in images]
        self.sizes = np.array([(image.height, image.width) for image in images])
        self.image_index = self._index("images", self.image_ids)
        self._read_categories(document.categories, {item.category_id for item in objects})
        self.image_of = self._resolve("image_id", objects, self.image_index)
        self.category_of = self._resolve("category_id", objects, self.category_index)
        self._check_object_ids(objects)
        self.boxes = np.array([item.bbox for item in objects], np.float64).reshape(-1, 4)
        self.crowd = np.array([bool(item.iscrowd) for item in objects], bool)
        self.ignored = np.array([bool(item.ignore) for item in objects], bool)
        self._masks = b"".join([item.segmentation for item in objects])
        self._mask_starts = np.cumsum([0, *(len(item.segmentation) for item in objects)])
        self._check_boxes()
        self.areas = np.array([item.area or 0 for item in objects], np.float64)
        self._fill_areas()
        if absent := sum(item.iscrowd is None for item in objects):
            self.remarks.append(f"{absent} objects have no `iscrowd` and count as single ones")
        self._by_image = np.argsort(self.image_of, kind="stable")
        self._image_starts = np.searchsorted(self.image_of[self._by_image], range(len(images) + 1))

    def refuse(self, problem: str) -> NoReturn:
        """Raise for a fault in this file."""
        raise InputError(f"{self.path}: {problem}.")

    def log(self, remark: str, level: int = logging.INFO) -> None:
        """Log something that was skipped or filled in."""
        print_log(f"{self.path}: {remark}.", "current", level)

    def describe(self, item: int) -> str:
        """Name an object so that the user can find it."""
        image = self.image_of[item]
        return f"annotations[{item}] (image {self.file_names[image] or self.image_ids[image]})"

    def objects_in(self, image: int) -> np.ndarray:
        """Return the positions of an image's objects, in the file's order."""
        return self._by_image[self._image_starts[image] : self._image_starts[image + 1]]

    def instance_counts(self) -> dict[str, int]:
        """Count the objects of each category."""
        counts = np.bincount(self.category_of, minlength=len(self.names))
        return dict(zip(self.names, counts.tolist(), strict=True))

    def segmentation(self, item: int) -> Segmentation | None:
        """Return an object's polygons or RLE, if it has any."""
        text = self._masks[self._mask_starts[item] : self._mask_starts[item + 1]]
        try:
            return parse_segmentation(text, *self.sizes[self.image_of[item]].tolist())
        except ValueError as error:
            self.refuse(f"the `segmentation` of {self.describe(item)} {error}. Correct it")

    def required_segmentation(self, item: int) -> Segmentation:
        """Return an object's polygons or RLE, for a model or a score that needs them."""
        segmentation = self.segmentation(item)
        if segmentation is None:
            self.refuse(
                f"{self.describe(item)} has no `segmentation`. Add masks to all objects, or work "
                "with boxes alone, as the faster_rcnn configs and `--metric bbox` do"
            )
        return segmentation

    def rle(self, item: int) -> Any:
        """Return an object's mask as a compressed RLE."""
        return to_rle(self.required_segmentation(item), *self.sizes[self.image_of[item]].tolist())

    def _index(self, section: str, ids: list[int | str]) -> dict[int | str, int]:
        index = {value: position for position, value in enumerate(ids)}
        if len(index) < len(ids):
            repeated = (value for value, count in Counter(ids).items() if count > 1)
            self.refuse(f"`{section}` repeats the ids {some(repeated)}. Give each its own id")
        return index

    def _read_categories(self, categories: list[Category], used: set[Id]) -> None:
        self._index("categories", [canonical(category.id) for category in categories])
        used_ids = set(map(canonical, used))
        # Roboflow heads the list with an empty parent category, at times named like a real one.
        parents = {
            canonical(parent.id)
            for parent in categories[:1]
            if canonical(parent.id) == 0
            and 0 not in used_ids
            and any(child.supercategory == parent.name for child in categories[1:])
        }
        names = {canonical(c.id): clean_name(c.name) for c in categories}
        self.category_ids = sorted(names.keys() - parents, key=lambda i: (isinstance(i, str), i))
        self.names = [names[category] for category in self.category_ids]
        self.category_index = self._index("categories", self.category_ids)
        if not self.names:
            self.refuse("`categories` is empty. List the classes there")
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            self.refuse(f"`categories` repeats the names {some(repeated)}. Merge or rename them")

    def _resolve(
        self, key: str, objects: list[Annotation], index: dict[int | str, int]
    ) -> np.ndarray:
        ids = [getattr(item, key) for item in objects]
        positions = look_up(ids, index)
        if len(unknown := np.flatnonzero(positions < 0)):
            self.refuse(
                f"annotations[{unknown[0]}] has {key} {ids[unknown[0]]!r}, which the file does "
                f"not list ({len(unknown)} such annotations). List it, or remove them"
            )
        return positions

    def _check_object_ids(self, objects: list[Annotation]) -> None:
        first_with: dict[int | str, int] = {}
        repeats = [
            f"id {item.id} is on {self.describe(first)} and {self.describe(position)}"
            for position, item in enumerate(objects)
            if item.id is not None
            and (first := first_with.setdefault(canonical(item.id), position)) != position
        ]
        if repeats:
            self.refuse(
                f"{len(repeats)} annotations repeat an id: {'; '.join(repeats[:3])}. "
                "Remove the copies, or number the annotations afresh"
            )

    def _check_boxes(self) -> None:
        bad = ~np.isfinite(self.boxes).all(1) | (self.boxes[:, 2:] < 0).any(1)
        if bad.any():
            item = int(bad.argmax())
            self.refuse(
                f"{self.describe(item)} has the bbox {self.boxes[item].tolist()} ({bad.sum()} such "
                "annotations). Write [x, y, width, height] in pixels, with no negative side"
            )

    def _fill_areas(self) -> None:
        """Compute absent areas. Some tools write 0 for "unknown"."""
        absent = np.flatnonzero(~(self.areas > 0)).tolist()
        for item in absent:
            has_mask = self.segmentation(item) is not None
            area = mask_tools.area(self.rle(item)) if has_mask else self.boxes[item, 2:].prod()
            self.areas[item] = area
        if absent:
            self.remarks.append(f"{len(absent)} objects have no `area`; their mask or box gives it")


@lru_cache(maxsize=4)
def _read(path: Path, version: tuple[int, int] | None) -> CocoFile:
    return CocoFile(path)


def read_coco(path: str | Path) -> CocoFile:
    """Read an annotation file, once for the checks, the data set and the metric."""
    path = Path(path)
    return _read(path, (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None)
