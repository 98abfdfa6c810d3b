"""Draw a detector's or a region classifier's output during a test."""

import os
import sys
from pathlib import Path
from typing import Any

import mmcv
from mmengine.hooks import Hook

from mmvisreason.datasets.skipping import color_type_of
from mmvisreason.errors import InputError
from mmvisreason.files import claim
from mmvisreason.images import read_image, save_picture
from mmvisreason.visualization.painting import MIN_SCORE, paint

_DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY")


class DrawDetections(Hook):
    """Save each image with its detections under ``folder``, or show it for ``wait_time`` seconds.

    Args:
        most: Draw only this many images on each rank.
    """

    def __init__(
        self, folder: Path | None, wait_time: float | None = None, most: int | None = None
    ) -> None:
        no_screen = sys.platform == "linux" and not any(map(os.environ.get, _DISPLAYS))
        if wait_time is not None and no_screen:  # OpenCV's window would abort the process.
            raise InputError("--show needs a screen, and DISPLAY is not set. Use `--show-dir DIR`.")
        self.folder, self.wait_time, self.most = folder, wait_time, most
        self.min_score, self._drawn = MIN_SCORE, 0

    def before_test(self, runner: Any) -> None:
        dataset = runner.test_dataloader.dataset
        self._images = Path(dataset.data_prefix["img"]).absolute()
        self._classes, self._color_type = dataset.metainfo["classes"], color_type_of(dataset)
        data = Path(dataset.data_root or self._images.parent).resolve()
        if self.folder is not None and self.folder.resolve().is_relative_to(data):
            claim(self.folder, "--show-dir")  # Another split's images may have the same names.

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for sample in outputs:
            if self._drawn == self.most:
                return
            self._drawn += 1
            path, found = Path(sample.img_path).absolute(), sample.pred_instances.numpy()
            picture = paint(
                read_image(path, self._color_type), found, self._classes, self.min_score
            )
            if self.folder is not None:
                inside = (
                    path.is_relative_to(self._images)
                    and ".." not in path.parts[len(self._images.parts) :]
                )
                target = self.folder / (path.relative_to(self._images) if inside else path.name)
                if target.resolve() == path.resolve():
                    raise InputError(f"--show-dir {self.folder} holds the images. Name another.")
                save_picture(picture, target)
            if self.wait_time is not None:
                mmcv.imshow(picture, "mmvisreason", round(1000 * self.wait_time))
