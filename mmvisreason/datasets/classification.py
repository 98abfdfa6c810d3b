"""The classification data set, and the first step of its pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmpretrain.datasets import BaseDataset
from numpy.dtypes import StringDType

from mmvisreason.coco.annotations import clean_name, some
from mmvisreason.coco.classes import match_names
from mmvisreason.datasets.class_layouts import find_split
from mmvisreason.datasets.images import read_image
from mmvisreason.datasets.skipping import SkipsBadImages
from mmvisreason.datasets.splits import Split
from mmvisreason.errors import InputError
from mmvisreason.problems import warn
from mmvisreason.registry import DATASETS, TRANSFORMS


def check_names(split: Split, classes: Sequence[str], *, training: bool, subset: bool) -> None:
    """Apply ``match_names`` to a split."""
    names = dict.fromkeys(split.names or classes, 1)
    match_names(split.source, names, classes, training=training, subset=subset)


@DATASETS.register_module()
class LabelledImages(SkipsBadImages, BaseDataset):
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

    def load_data_list(self) -> np.ndarray:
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
            warn(source, f"leaving out {left_out} images of {others}")
        self._metainfo["classes"] = classes
        self.images = np.asarray(images, StringDType() if isinstance(images, list) else None)
        del self.split  # Its reader cannot be sent to a spawned worker.
        return kept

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
    """Decode ``img_path`` to an (H, W, 3) BGR ``img``, unless the sample has one already.

    Args:
        grey: Make it (H, W).
    """

    def __init__(self, grey: bool = False) -> None:
        self.grey = grey

    def transform(self, results: dict) -> dict:
        if "img" not in results:
            results["img"] = read_image(results["img_path"])
        if self.grey and results["img"].ndim == 3:
            results["img"] = cv2.cvtColor(results["img"], cv2.COLOR_BGR2GRAY)
        results["img_shape"] = results["ori_shape"] = results["img"].shape[:2]
        return results
