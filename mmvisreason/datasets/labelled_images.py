"""The classification data sets."""

from pathlib import Path
from typing import Any

import numpy as np
from mmpretrain.datasets import BaseDataset
from numpy.dtypes import StringDType

from mmvisreason.coco.classes import match_names
from mmvisreason.datasets.layouts import find_split
from mmvisreason.datasets.skipping import SkipsBadImages
from mmvisreason.errors import InputError
from mmvisreason.problems import warn
from mmvisreason.registry import DATASETS
from mmvisreason.text import clean_name, some

_SCRAP = 8  # Pixels.


@DATASETS.register_module()
class LabelledImages(SkipsBadImages, BaseDataset):
    """Images with one class each, in any of ``LAYOUTS``. Takes mmpretrain's arguments.

    Labels follow ``metainfo['classes']`` by name; without it, the data's own order.

    Args:
        split: train or val.
    """

    def __init__(self, data_root: str, split: str, **kwargs: Any) -> None:
        if split not in ("train", "val"):
            raise InputError(f"LabelledImages: split={split!r} must be 'train' or 'val'.")
        _, self.split = find_split(Path(data_root).expanduser(), split, "labels")
        # Flat arrays hold the samples, which workers share: `data_list` holds only positions.
        super().__init__("", data_root=data_root, **kwargs | dict(serialize_data=False))

    def load_data_list(self) -> np.ndarray:
        source, (images, labels) = self.split.source, self.split.read()
        classes = tuple(map(clean_name, self.CLASSES or self.split.names or ()))
        names = self.split.names or classes
        match_names(
            source, dict.fromkeys(names, 1), classes, training=not self.test_mode, subset=True
        )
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

    def class_counts(self) -> np.ndarray:
        """Count the images of each label."""
        return np.bincount(self.labels[self.data_list], minlength=len(self.CLASSES))

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return ``gt_label``, with ``img_path`` or an (H, W, 3) BGR ``img``."""
        self.full_init()
        position = self.data_list[idx]
        image = self.images[position]
        content = (
            dict(img_path=image) if isinstance(image, str) else dict(img=image[..., ::-1].copy())
        )
        return dict(content, gt_label=int(self.labels[position]), sample_idx=idx % len(self))


@DATASETS.register_module()
class ClutteredDigits(LabelledImages):
    """Each digit at a random place on a black square, among scraps of others (arXiv 1406.6247).

    Training draws a new scene each time. In test mode, a scene depends on its index alone.

    Args:
        canvas: The square's side in pixels.
        scraps: How many 8×8 pieces of the split's digits to scatter. 0 gives translated digits.
    """

    def __init__(self, *args: Any, canvas: int = 60, scraps: int = 4, **kwargs: Any) -> None:
        self.canvas, self.scraps = canvas, scraps
        super().__init__(*args, **kwargs)

    def load_data_list(self) -> np.ndarray:
        kept = super().load_data_list()
        sides = self.images.shape[1:3]
        if not sides or min(sides) < _SCRAP or max(sides) > self.canvas or self.scraps < 0:
            raise InputError(
                f"{self.data_root}: ClutteredDigits needs MNIST's files or arrays, with images of "
                f"{_SCRAP} to canvas={self.canvas} pixels a side, and `scraps` of 0 or more."
            )
        return kept

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return ``gt_label`` and a grey (canvas, canvas) ``img``."""
        self.full_init()
        position, digits = self.data_list[idx], self.images[..., 0]
        count, height, width = digits.shape
        source: Any = np.random.default_rng(position) if self.test_mode else np.random
        # Each piece's digit and its corner there, and its corner on the canvas.
        room = [count, height - _SCRAP + 1, width - _SCRAP + 1, *[self.canvas - _SCRAP + 1] * 2]
        top, left = source.random(2) * (self.canvas - height + 1, self.canvas - width + 1)
        scene = np.zeros((self.canvas, self.canvas), np.uint8)
        scene[int(top) : int(top) + height, int(left) : int(left) + width] = digits[position]
        for digit, y, x, top, left in (source.random((self.scraps, 5)) * room).astype(int).tolist():
            area = scene[top : top + _SCRAP, left : left + _SCRAP]
            np.maximum(area, digits[digit, y : y + _SCRAP, x : x + _SCRAP], out=area)
        return dict(img=scene, gt_label=int(self.labels[position]), sample_idx=idx % len(self))
