"""Draw a detector's output during a test."""

from pathlib import Path
from typing import Any

import mmcv
import numpy as np
from mmdet.structures import DetDataSample
from mmdet.visualization import DetLocalVisualizer
from mmengine.hooks import Hook

from mmvisreason.errors import InputError

_MIN_SCORE = 0.5
_MIN_SIDE = 480  # Pixels. Smaller images are enlarged, or the labels would hide them.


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
        self._images = Path(dataset.data_prefix["img"]).resolve()
        self._painter = DetLocalVisualizer(line_width=2, alpha=0.6)
        # Matplotlib would read a name between dollar signs as a formula.
        names = [name.replace("$", r"\$") for name in dataset.metainfo["classes"]]
        self._painter.dataset_meta = dict(classes=names, palette="random")

    def _paint(self, sample: DetDataSample) -> np.ndarray:
        """Return an (H, W, 3) RGB picture."""
        image = mmcv.imread(sample.img_path, channel_order="rgb")
        zoom = -(-_MIN_SIDE // max(image.shape[:2]))
        found = sample.pred_instances[sample.pred_instances.scores >= _MIN_SCORE].cpu()
        found.bboxes = found.bboxes * zoom
        if "masks" in found:
            found.masks = found.masks.repeat_interleave(zoom, 1).repeat_interleave(zoom, 2)
        image = mmcv.imrescale(image, float(zoom))
        self._painter.add_datasample(
            "", image, DetDataSample(pred_instances=found), pred_score_thr=0
        )
        return self._painter.get_image()

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for sample in outputs:
            if self._drawn == self.most:
                return
            self._drawn += 1
            path, picture = Path(sample.img_path).resolve(), self._paint(sample)
            if self.folder is not None:
                inside = path.is_relative_to(self._images)
                target = self.folder / (path.relative_to(self._images) if inside else path.name)
                if target.resolve() == path:
                    raise InputError(f"--show-dir {self.folder} holds the images. Name another.")
                mmcv.imwrite(picture[..., ::-1], str(target))
            if self.wait_time is not None:
                self._painter.show(picture, path.name, self.wait_time)
