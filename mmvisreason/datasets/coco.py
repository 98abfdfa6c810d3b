"""The detection data set."""

import os
from typing import Any, ClassVar

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmengine.dataset.base_dataset import force_full_init
from numpy.dtypes import StringDType

from mmvisreason.coco.classes import check_classes, labels_of
from mmvisreason.coco.geometry import check_box_form, check_masks
from mmvisreason.coco.records import canonical
from mmvisreason.datasets.layouts import read_annotations
from mmvisreason.datasets.paths import find_files
from mmvisreason.datasets.skipping import SkipsBadImages
from mmvisreason.errors import InputError
from mmvisreason.images import MAX_PIXELS, TOO_LARGE, BadImage
from mmvisreason.problems import fault, warn
from mmvisreason.registry import DATASETS
from mmvisreason.text import clean_name, some

MAX_OBJECTS = 10_000  # In one image.


@DATASETS.register_module()
class CocoDataset(SkipsBadImages, BaseDetDataset):
    """mmdet's ``CocoDataset``, with the same arguments and samples, but checked as it loads.

    Labels follow ``metainfo['classes']`` by name; without it, the file's categories by id.
    ``metainfo['ann_file']`` tells the metric which truth belongs to these images.

    All that a loader worker reads is in flat arrays. Reading a Python object changes its reference
    count, so each worker would slowly copy them. ``data_list`` holds the images' positions.

    Args:
        layout: The row of ``LAYOUTS`` that reads ``ann_file``, if that is not in COCO's format.
    """

    METAINFO: ClassVar[dict] = {}

    def __init__(self, layout: str | None = None, **kwargs: Any) -> None:
        self.layout = layout
        if kwargs.get("proposal_file") or kwargs.get("return_classes"):
            raise InputError("mmvisreason.CocoDataset has no proposal_file or return_classes.")
        super().__init__(**{"data_prefix": dict(img="")} | kwargs | dict(serialize_data=False))

    def load_data_list(self) -> np.ndarray:
        self.file = file = read_annotations(self.ann_file, self.layout, quiet=False)
        classes = tuple(map(clean_name, self._metainfo.get("classes") or file.names))
        if left_out := check_classes(file, classes, training=not self.test_mode, subset=True):
            warn(file.path, f"leaving out {sum(left_out.values())} objects of {some(left_out)}")
        self._metainfo.update(classes=classes, ann_file=self.ann_file, layout=self.layout)
        self.labels = labels_of(file, classes)
        self._ids = np.array(list(map(str, file.image_ids)), StringDType())
        self._check_limits()
        check_box_form(file)
        self._choose_objects()
        if self._reads_masks:
            check_masks(file, np.flatnonzero(self.usable).tolist())
        return np.arange(len(file.image_ids))

    def _check_limits(self) -> None:
        file = self.file
        if large := np.flatnonzero(file.sizes.prod(1) > MAX_PIXELS).tolist():
            sizes = (f"{file.image_name(i)} is {file.sizes[i].tolist()}" for i in large)
            fault(file.path, f"{len(large)} images are {TOO_LARGE}", "Shrink or tile them", sizes)
        counts = np.bincount(file.image_of[self.labels >= 0])
        if full := np.flatnonzero(counts > MAX_OBJECTS).tolist():
            what = f"{len(full)} images are over the limit of {MAX_OBJECTS:,} objects"
            fault(
                file.path,
                what,
                "Tile them",
                (f"{file.image_name(i)} has {counts[i]}" for i in full),
            )

    def _choose_objects(self) -> None:
        file, wanted = self.file, self.labels >= 0
        corner, size = file.boxes[:, :2], file.boxes[:, 2:]
        inside = np.minimum(corner + size, file.sizes[file.image_of, ::-1]) - np.maximum(corner, 0)
        self.usable = wanted & (inside > 0).all(1) & (size >= 1).all(1) & ~file.ignored
        if wanted.any() and file.crowd[wanted].all():
            fix = "Set it to 0 for single objects: crowds are neither trained on nor scored"
            fault(file.path, "every object has `iscrowd` 1", fix)
        elif wanted.any() and not (self.usable & ~file.crowd).any():
            fault(file.path, "no box can be used", "Write [x, y, width, height] in pixels")
        elif skipped := np.flatnonzero(wanted & ~self.usable).tolist():
            what = f"{len(skipped)} boxes that are under a pixel wide, outside their image or "
            what = f"{'it has' if self.test_mode else 'skipping'} {what}marked `ignore`"
            warn(file.path, what, records=map(file.describe, skipped))

    def filter_data(self) -> np.ndarray:
        keep = np.ones(len(self.data_list), bool)
        if not self.test_mode and self.filter_cfg:
            keep = self.file.sizes.min(1) >= self.filter_cfg.get("min_size", 0)
            if self.filter_cfg.get("filter_empty_gt"):
                keep &= np.bincount(self.file.image_of[self.labels >= 0], minlength=len(keep)) > 0
            if not keep.any():
                self.file.refuse(f"filter_cfg={dict(self.filter_cfg)} leaves no image. Loosen it")
            if dropped := np.flatnonzero(~keep).tolist():
                what = f"`filter_cfg` leaves out {len(dropped)} empty or small images"
                warn(self.file.path, what, records=map(self.file.image_name, dropped))
        return np.flatnonzero(keep)

    def check_files(self) -> None:
        """Find every image on the disk."""
        file, folder = self.file, self.data_prefix["img"]
        written = [os.path.join(folder, name) for name in file.file_names]  # noqa: PTH118
        found = find_files(written)
        paths = [real or path for real, path in zip(found, written, strict=True)]
        self._paths = np.array(paths, StringDType())
        if respelt := [real for real, path in zip(paths, written, strict=True) if real != path]:
            what = f"{len(respelt)} file names are found with other capitals or accents"
            warn(file.path, what, records=respelt)
        missing = {}
        for index, image in enumerate(map(int, self.data_list)):
            if not file.file_names[image]:
                missing[index] = BadImage(f"image {file.image_ids[image]!r} has no `file_name`")
            elif not found[image]:
                missing[index] = BadImage(f"{written[image]} is missing")
        if len(missing) == len(self.data_list):
            file.refuse(
                f"none of its {len(missing)} images is there: {missing[0]}. Correct the image "
                f"folder, {folder or '.'}, or write each `file_name` relative to it"
            )
        self.set_aside(missing)

    def class_counts(self) -> np.ndarray:
        """Count the objects of each label that are trained on or scored."""
        labels = self.labels[self.usable & ~self.file.crowd]
        return np.bincount(labels, minlength=len(self._metainfo["classes"]))

    def _objects(self, idx: int) -> np.ndarray:
        items = self.file.objects_in(self.data_list[idx])
        return items[self.usable[items]]

    @force_full_init
    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return one image's record, with boxes as x1, y1, x2, y2 in pixels.

        It holds no masks, since samplers ask for every record to learn the image's size.
        """
        file, image, items = self.file, self.data_list[idx], self._objects(idx)
        columns = (column[items].tolist() for column in (file.boxes, self.labels, file.crowd))
        height, width = file.sizes[image].tolist()
        return dict(
            img_path=self._paths[image],
            img_id=canonical(self._ids[image]),
            height=height,
            width=width,
            seg_map_path=None,
            instances=[
                dict(bbox=[x, y, x + w, y + h], bbox_label=label, ignore_flag=int(crowd))
                for (x, y, w, h), label, crowd in zip(*columns, strict=True)
            ],
            sample_idx=idx % len(self.data_list),
        )

    def pipeline_input(self, idx: int) -> dict[str, Any]:
        """Return the record, with the masks if the pipeline loads them."""
        record = self.get_data_info(idx)
        if self._reads_masks:
            for instance, item in zip(record["instances"], self._objects(idx), strict=True):
                instance["mask"] = self.file.segmentation(item)
        return record

    @property
    def _reads_masks(self) -> bool:
        return any(getattr(step, "with_mask", False) for step in self.pipeline.transforms)
