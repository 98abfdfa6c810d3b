"""Draw a detector's output during a test."""

import colorsys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import mmcv
import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.structures import InstanceData
from torchvision.utils import draw_bounding_boxes, draw_segmentation_masks

from mmvisreason.errors import InputError

_MIN_SCORE = 0.5
_MIN_SIDE = 480  # Pixels. Smaller images are enlarged, or the labels would hide them.
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
_HUE_STEP = 0.381966  # The golden angle keeps any number of neighbours apart.


def paint(image: np.ndarray, found: InstanceData, classes: Sequence[str]) -> np.ndarray:
    """Return an (H, W, 3) RGB image with its confident detections, each in its own colour.

    MMEngine's visualiser is of no use here, since it draws on rank 0 only.
    """
    found = found[found.scores >= _MIN_SCORE].cpu()
    found = found[found.scores.argsort()]  # The most confident is drawn last, on top.
    zoom = -(-_MIN_SIDE // max(image.shape[:2]))
    image = mmcv.imrescale(image, float(zoom))
    if not len(found):
        return image
    hues = (colorsys.hsv_to_rgb(index * _HUE_STEP % 1, 0.6, 255) for index in range(len(found)))
    colours: Any = [tuple(map(int, colour)) for colour in hues]
    canvas = torch.from_numpy(image).permute(2, 0, 1)
    if "masks" in found:
        masks = found.masks & (found.masks.flip(0).cumsum(0, dtype=torch.int16).flip(0) == 1)
        masks = masks.repeat_interleave(zoom, 1).repeat_interleave(zoom, 2)
        canvas = draw_segmentation_masks(canvas, masks, 0.5, colours)
    labels = [
        f"{classes[label]} {score:.2f}"
        for label, score in zip(found.labels, found.scores, strict=True)
    ]
    style = dict(width=2, font=str(_FONT), font_size=13, label_colors="black", fill_labels=True)
    canvas = draw_bounding_boxes(canvas, found.bboxes * zoom, labels, colours, **style)
    return canvas.permute(1, 2, 0).numpy()


class DrawDetections(Hook):
    """Save each image with its detections under ``folder``, or show it for ``wait_time`` seconds.

    Args:
        most: Draw only this many images on each rank.
    """

    def __init__(
        self, folder: Path | None, wait_time: float | None = None, most: int | None = None
    ) -> None:
        self.folder, self.wait_time, self.most = folder, wait_time, most
        self._drawn = 0

    def before_test(self, runner: Any) -> None:
        dataset = runner.test_dataloader.dataset
        self._images = Path(dataset.data_prefix["img"]).absolute()
        self._classes = dataset.metainfo["classes"]

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for sample in outputs:
            if self._drawn == self.most:
                return
            self._drawn += 1
            path = Path(sample.img_path).absolute()
            image = mmcv.imread(path, channel_order="rgb")
            picture = paint(image, sample.pred_instances, self._classes)[..., ::-1]
            if self.folder is not None:
                inside = (
                    path.is_relative_to(self._images)
                    and ".." not in path.parts[len(self._images.parts) :]
                )
                target = self.folder / (path.relative_to(self._images) if inside else path.name)
                if target.resolve() == path.resolve():
                    raise InputError(f"--show-dir {self.folder} holds the images. Name another.")
                mmcv.imwrite(picture, str(target))
            if self.wait_time is not None:
                mmcv.imshow(picture, "mmvisreason", round(1000 * self.wait_time))
