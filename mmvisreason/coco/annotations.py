"""One checked, read-only view of a COCO annotation file, for training and scoring alike."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import numpy as np
from hotcoco import mask as mask_tools

from mmvisreason.coco.records import Category, Document, Image, parsing
from mmvisreason.coco.sections import places_of_repeats, read_listed, read_objects
from mmvisreason.coco.segmentations import Segmentation, parse_segmentation, to_rle
from mmvisreason.errors import InputError
from mmvisreason.problems import collecting, fault, warn
from mmvisreason.text import clean_name, some

Converter = Callable[[Path], dict[str, Any]]


def _positions(ids: Iterable[int | str]) -> dict[int | str, int]:
    return {value: position for position, value in enumerate(ids)}


class CocoFile:
    """Images, categories and objects, as flat arrays that loader workers share without copying.

    Masks stay in the file's text, and are parsed where they are read. Use ``read_coco``.

    Attributes:
        text: The JSON.
        image_ids, file_names: By image, in the file's order.
        sizes: (images, 2) height and width in pixels.
        category_ids, names: By category, in the order of the ids.
        image_of, category_of: (objects,) positions in the above.
        boxes: (objects, 4) x, y, width and height in pixels.
        areas, crowd, ignored: (objects,).
        problems: The bad records, which are left out, and what was filled in.
    """

    def __init__(self, path: Path, text: bytes | None = None) -> None:
        self.path = path
        source = parsing(path, "a COCO annotation file", text)
        with collecting() as self.problems, source as self.text:
            document = msgspec.json.decode(self.text, type=Document)
            images, bad_images = read_listed(path, "images", document.images, Image)
            self.image_ids, self.image_index = list(images), _positions(images)
            self.file_names = [image.file_name.replace("\\", "/") for image in images.values()]
            sizes = [(image.height, image.width) for image in images.values()]
            self.sizes = np.array(sizes, np.int64).reshape(-1, 2)
            kinds, bad_kinds = read_listed(path, "categories", document.categories, Category)
            self.category_ids = sorted(kinds, key=lambda i: (isinstance(i, str), i))
            indices = dict(
                image_id=bad_images | self.image_index,
                category_id=bad_kinds | _positions(self.category_ids),
            )
            objects = read_objects(path, self.text, document.annotations, indices)
            del document, images, indices
            self._take_objects(objects)
            self._name_categories(kinds)
        self._by_image = np.argsort(self.image_of, kind="stable")
        counts = np.bincount(self.image_of, minlength=len(self.sizes))
        self._image_starts = np.concatenate([[0], counts.cumsum()])

    def refuse(self, problem: str) -> NoReturn:
        """Raise for a fault in this file."""
        raise InputError(f"{self.path}: {problem}.")

    def describe(self, item: int) -> str:
        """Name an object so that the user can find it."""
        return f"annotations[{self._records[item]}] (image {self.image_name(self.image_of[item])})"

    def image_name(self, image: int) -> str:
        """Name an image so that the user can find it."""
        return self.file_names[image] or str(self.image_ids[image])

    def objects_in(self, image: int) -> np.ndarray:
        """Return the positions of an image's objects, in the file's order."""
        return self._by_image[self._image_starts[image] : self._image_starts[image + 1]]

    def instance_counts(self) -> dict[str, int]:
        """Count the objects of each category."""
        counts = np.bincount(self.category_of, minlength=len(self.names))
        return dict(zip(self.names, counts.tolist(), strict=True))

    def warn_of_limit(self, limit: int, fix: str) -> None:
        """Warn if ``limit`` detections an image and class cannot find all the objects."""
        pairs = (self.image_of * len(self.names) + self.category_of)[~self.crowd]
        if (most := np.unique(pairs, return_counts=True)[1].max(initial=0)) > limit:
            what = f"an image has {most} objects of one class, and only {limit} detections count"
            warn(self.path, what, fix)

    def segmentation(self, item: int) -> Segmentation | None:
        """Return an object's polygons or RLE, if it has any. ``ValueError`` says what is wrong."""
        start, end, height, width = self._masks[item].tolist()
        return parse_segmentation(self.text[start:end], height, width)

    def rle(self, item: int) -> Any:
        """Return an object's mask, which ``check_masks`` has passed, as a compressed RLE."""
        return to_rle(self.segmentation(item) or [], *self.sizes[self.image_of[item]].tolist())

    def _name_categories(self, categories: dict[int | str, Category]) -> None:
        # Roboflow heads the list with an empty parent category, at times named like a real one.
        if next(iter(categories), None) == 0:
            (parent, *children), at = categories.values(), self.category_ids.index(0)
            if at not in self.category_of and any(c.supercategory == parent.name for c in children):
                del self.category_ids[at]
                self.category_of -= self.category_of > at
        ids = self.category_ids
        self.names = [clean_name(categories[category].name) for category in ids]
        self.category_index = _positions(ids)
        if repeats := places_of_repeats(self.names):
            places = (f"{n!r} has the ids {some(ids[i] for i in at)}" for n, at in repeats.items())
            what = f"`categories` repeats {len(repeats)} names"
            fault(self.path, what, "Merge or rename them", places)
        if "" in self.names:
            fault(self.path, f"category {ids[self.names.index('')]!r} has no name", "Give it one")

    def _take_objects(self, objects: dict[str, np.ndarray]) -> None:
        self.image_of, self.category_of = objects["image_id"], objects["category_id"]
        self._records = objects["record"]
        self._masks = np.hstack([objects.pop("segmentation"), self.sizes[self.image_of]])
        self.boxes, self.areas, self.ignored = objects["bbox"], objects["area"], objects["ignore"]
        self.crowd = np.nan_to_num(objects["iscrowd"]) != 0
        if absent := np.isnan(objects["iscrowd"]).sum():
            warn(self.path, f"{absent} objects have no `iscrowd` and count as single ones")
        if repeats := places_of_repeats(objects["id"].tolist()):
            places = (
                f"id {value!r} is on {self.describe(first)} and {self.describe(item)}"
                for value, (first, *others) in repeats.items()
                for item in others
            )
            fix = "Remove the copies, or number the annotations afresh"
            fault(self.path, f"`annotations` repeats {len(repeats)} ids", fix, places)
        bad = ~np.isfinite(self.boxes).all(1) | (self.boxes[:, 2:] < 0).any(1)
        if items := np.flatnonzero(bad).tolist():
            places = (f"{self.describe(i)} has the bbox {self.boxes[i].tolist()}" for i in items)
            fix = "Write [x, y, width, height] in pixels, with no negative side"
            fault(self.path, f"{len(items)} boxes are impossible", fix, places)
            self.boxes[bad], self.areas[bad] = 0, 1
        self._fill_areas()

    def _fill_areas(self) -> None:
        """Compute absent areas. Some tools write 0 for "unknown"."""
        absent = np.flatnonzero(~((self.areas > 0) & np.isfinite(self.areas)))
        self.areas[absent] = self.boxes[absent, 2:].prod(1)
        for item in absent.tolist():
            with suppress(ValueError):  # A bad mask is reported where masks are needed.
                if self.segmentation(item):
                    self.areas[item] = mask_tools.area(self.rle(item))
        if len(absent):
            warn(self.path, f"{len(absent)} objects have no `area`; their mask or box gives it")


@lru_cache(maxsize=4)
def _read(path: Path, version: tuple[int, int] | None, convert: Converter | None) -> CocoFile:
    return CocoFile(path, msgspec.json.encode(convert(path)) if convert else None)


def read_coco(
    path: str | Path, *, quiet: bool = True, convert: Converter | None = None
) -> CocoFile:
    """Read an annotation file, once for the checks, the data set and the metric.

    This reports its faults, and unless ``quiet`` also what was filled in. ``convert`` makes a COCO
    document of a file or folder in another format.
    """
    path = Path(path)
    version = (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None
    file = _read(path, version, convert)
    for problem in file.problems:
        if problem.fault or not quiet:
            problem.report()
    for section, ids in (("images", file.image_ids), ("categories", file.category_ids)):
        if not ids:
            file.refuse(f"`{section}` holds no usable record. Export the data again")
    return file
