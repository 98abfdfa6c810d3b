"""The classification data set, and the first step of its pipeline."""

import difflib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.logging import print_log
from mmpretrain.datasets import BaseDataset

from mmvisreason.coco.annotations import clean_name, some
from mmvisreason.datasets.class_layouts import Split, find_split
from mmvisreason.errors import InputError
from mmvisreason.registry import DATASETS, TRANSFORMS


def check_names(split: Split, classes: Sequence[str], *, training: bool, subset: bool) -> None:
    """Stop where ``classes`` and the split's names disagree by more than can be meant.

    Args:
        training: Every class must occur. A validation split may omit some, if it has no others.
        subset: The classes were chosen, so images of other classes may be left out.
    """
    names = split.names or classes
    absent, spare = sorted(set(classes) - set(names)), sorted(set(names) - set(classes))
    if (absent and (training or spare)) or (spare and not subset):
        near = difflib.get_close_matches(spare[0], classes, n=1) if spare else []
        hint = f" Did you mean {near[0]!r} for {spare[0]!r}?" if near else ""
        raise InputError(
            f"{split.source} does not match the classes. Only among the classes: "
            f"{some(absent) or 'none'}. Only in the data: {some(spare) or 'none'}.{hint} Use the "
            "same names in all splits, and in `metainfo.classes` if the config has it; that key "
            "can also choose a subset."
        )


@DATASETS.register_module()
class LabelledImages(BaseDataset):
    """Images with one class each, in a layout of ``class_layouts``. Takes mmpretrain's arguments.

    Labels follow ``metainfo['classes']`` by name; without it, the data's own order.

    Args:
        split: train or val.
    """

    def __init__(self, data_root: str, split: str, **kwargs: Any) -> None:
        if split not in ("train", "val"):
            raise InputError(f"LabelledImages: split={split!r} must be 'train' or 'val'.")
        self.split = find_split(Path(data_root).expanduser(), split)
        # Flat arrays hold the samples, which workers share: `data_list` holds only positions.
        super().__init__("", data_root=data_root, **kwargs | dict(serialize_data=False))

    def load_data_list(self) -> list[int]:
        source, (images, labels) = self.split.source, self.split.read()
        classes = tuple(map(clean_name, self.CLASSES or self.split.names or ()))
        check_names(self.split, classes, training=not self.test_mode, subset=True)
        names = self.split.names or classes
        if len(outside := np.flatnonzero((labels < 0) | (labels >= len(names)))):
            raise InputError(
                f"{source}: image {outside[0] + 1} has label {labels[outside[0]]}, and there are "
                f"{len(names)} classes. Count the labels from 0, and name every class."
            )
        label_of = {name: label for label, name in enumerate(classes)}
        self.labels = np.array([label_of.get(name, -1) for name in names], np.int64)[labels]
        kept = np.flatnonzero(self.labels >= 0)
        counts = np.bincount(self.labels[kept], minlength=len(classes))
        if not len(kept) or not (self.test_mode or counts.all()):
            empty = [name for name, count in zip(classes, counts, strict=True) if not count]
            raise InputError(
                f"{source} has no image of {some(empty)}. Add some, or drop the class."
            )
        if left_out := len(labels) - len(kept):
            others = some(name for name in names if name not in label_of)
            print_log(
                f"{source}: leaving out {left_out} images of {others}", "current", logging.WARNING
            )
        self._metainfo["classes"] = classes
        self.images = np.asarray(images, object if isinstance(images, list) else None)
        del self.split  # Its reader cannot be sent to a spawned worker.
        return kept.tolist()

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return ``gt_label``, with ``img_path`` or an (H, W, 3) BGR ``img``."""
        self.full_init()
        position = self.data_list[idx]
        image = self.images[position]
        content = (
            dict(img_path=image) if isinstance(image, str) else dict(img=image[..., ::-1].copy())
        )
        return dict(content, gt_label=int(self.labels[position]), sample_idx=idx % len(self))


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Decode ``img_path`` to an (H, W, 3) BGR ``img``, unless the sample has one already."""

    def transform(self, results: dict) -> dict:
        if "img" not in results:
            results["img"] = _decode(results["img_path"])
        results["img_shape"] = results["ori_shape"] = results["img"].shape[:2]
        return results


def _decode(path: str) -> np.ndarray:
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Restore the image.") from error
    image = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if image is None:
        raise InputError(f"{path} is damaged, or not an image. Replace it or remove it.")
    return image
