"""The detection data set."""

import logging
import os
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
from mmdet.datasets import BaseDetDataset
from mmengine.dataset.base_dataset import force_full_init

from mmvisreason.coco.annotations import clean_name, read_coco, some
from mmvisreason.coco.classes import check_classes, labels_of
from mmvisreason.errors import InputError
from mmvisreason.registry import DATASETS

_MAX_FLAT_SHARE = 0.1  # More than stray clicks: the exporter has written something else there.


@DATASETS.register_module()
class CocoDataset(BaseDetDataset):
    """mmdet's ``CocoDataset``, with the same arguments and samples, but checked as it loads.

    Labels follow ``metainfo['classes']`` by name; without it, the file's categories by id.
    ``metainfo['ann_file']`` tells the metric which truth belongs to these images.
    """

    METAINFO: ClassVar[dict] = {}

    def __init__(self, **kwargs: Any) -> None:
        if kwargs.get("proposal_file") or kwargs.get("return_classes"):
            raise InputError("mmvisreason.CocoDataset has no proposal_file or return_classes.")
        # The file's flat arrays are shared already: `data_list` holds only image positions.
        super().__init__(**{"data_prefix": dict(img="")} | kwargs | dict(serialize_data=False))

    def load_data_list(self) -> list[int]:
        self.file = file = read_coco(self.ann_file)
        classes = tuple(map(clean_name, self._metainfo.get("classes") or file.names))
        for remark in file.remarks:
            file.log(remark)
        if left_out := check_classes(file, classes, training=not self.test_mode, subset=True):
            remark = f"leaving out {sum(left_out.values())} objects of {some(left_out)}"
            file.log(remark, logging.WARNING)
        self._metainfo.update(classes=classes, ann_file=self.ann_file)
        self.labels = labels_of(file, classes)
        corner, size = file.boxes[:, :2], file.boxes[:, 2:]
        inside = np.minimum(corner + size, file.sizes[file.image_of, ::-1]) - np.maximum(corner, 0)
        sound = (inside > 0).all(1) & (size >= 1).all(1) & ~file.ignored
        self.usable = sound & (self.labels >= 0)
        if not self.test_mode:
            if not (self.usable & ~file.crowd).any():
                file.refuse("no box can be trained on. Write [x, y, width, height] in pixels")
            if skipped := np.flatnonzero(~sound).tolist():
                file.log(
                    f"skipping {len(skipped)} boxes that are under a pixel wide, outside their "
                    f"image or marked `ignore`, first {file.describe(skipped[0])}"
                )
        return list(range(len(file.image_ids)))

    def filter_data(self) -> list[int]:
        keep = np.ones(len(self.data_list), bool)
        if not self.test_mode and self.filter_cfg:
            keep = self.file.sizes.min(1) >= self.filter_cfg.get("min_size", 0)
            if self.filter_cfg.get("filter_empty_gt"):
                keep &= np.bincount(self.file.image_of[self.labels >= 0], minlength=len(keep)) > 0
            if not keep.any():
                self.file.refuse(f"filter_cfg={dict(self.filter_cfg)} leaves no image. Loosen it")
            if not keep.all():
                self.file.log(f"`filter_cfg` leaves out {(~keep).sum()} empty or small images")
        images = np.flatnonzero(keep).tolist()
        self._check_present(images)
        if self._reads_masks:
            self._check_masks()
        return images

    def _check_masks(self) -> None:
        file, items = self.file, np.flatnonzero(self.usable).tolist()
        flat = [item for item in items if not file.required_segmentation(item)]
        if flat:
            first = file.describe(flat[0])
            remark = f"{len(flat)} objects have no polygon of three points, first {first}"
            if len(flat) > _MAX_FLAT_SHARE * len(items):
                file.refuse(f"{remark}. Write each as [[x1, y1, x2, y2, x3, y3, ...]]")
            file.log(f"{remark}; they are not trained on", logging.WARNING)

    def _path(self, image: int) -> str:
        return os.path.join(self.data_prefix["img"], self.file.file_names[image])  # noqa: PTH118

    def _check_present(self, images: list[int]) -> None:
        @cache
        def listing(folder: str) -> set[str]:  # One listing, not a request to the server per file.
            return set(os.listdir(folder or ".")) if Path(folder).is_dir() else set()  # noqa: PTH208

        paths = [os.path.split(self._path(image)) for image in images]
        unlisted = [Path(folder, name) for folder, name in paths if name not in listing(folder)]
        if missing := [str(path) for path in unlisted if not path.is_file()]:
            self.file.refuse(
                f"{len(missing)} of its {len(images)} images are missing: {some(missing, 3)}. "
                "Put them there, or correct `file_name` or the image folder"
            )

    @force_full_init
    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return one image's record, with boxes as x1, y1, x2, y2 in pixels."""
        file, image = self.file, self.data_list[idx]
        items = file.objects_in(image)
        instances, with_masks = [], self._reads_masks
        for item in items[self.usable[items]].tolist():
            x, y, width, height = file.boxes[item].tolist()
            instance = dict(
                bbox=[x, y, x + width, y + height],
                bbox_label=int(self.labels[item]),
                ignore_flag=int(file.crowd[item]),
            )
            if with_masks:
                instance["mask"] = file.required_segmentation(item)
            instances.append(instance)
        return dict(
            img_path=self._path(image),
            img_id=file.image_ids[image],
            height=int(file.sizes[image, 0]),
            width=int(file.sizes[image, 1]),
            seg_map_path=None,
            instances=instances,
            sample_idx=idx % len(self.data_list),
        )

    @property
    def _reads_masks(self) -> bool:
        return any(getattr(step, "with_mask", False) for step in self.pipeline.transforms)

    def prepare_data(self, idx: int) -> Any:
        """Run the pipeline, and stop on an image that is not the one that was annotated."""
        record = self.get_data_info(idx)
        path, annotated = record["img_path"], (record["height"], record["width"])
        try:
            sample = self.pipeline(record)
        except Exception:
            decoded = cv2.imread(path)
            self._check_decoded(path, annotated, None if decoded is None else decoded.shape[:2])
            raise
        if "ori_shape" in record:  # The loading step wrote it into the record.
            self._check_decoded(path, annotated, tuple(record["ori_shape"]))
        return sample

    def _check_decoded(self, path: str, annotated: tuple, decoded: tuple | None) -> None:
        if decoded is None:
            raise InputError(
                f"{path} is empty, damaged or no image. Replace it, or remove its record."
            )
        if decoded != annotated:
            self.file.refuse(
                f"{path} has height and width {decoded}, but is annotated as {annotated}. Correct "
                "the record. If the labelling tool ignored EXIF rotation, set "
                "color_type='color_ignore_orientation' on LoadImageFromFile"
            )
