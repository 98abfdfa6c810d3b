"""Draw a detector's output during a test."""

from pathlib import Path
from typing import Any

import mmcv
from mmdet.visualization import DetLocalVisualizer
from mmengine.hooks import Hook

_MIN_SCORE = 0.3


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
        self._images = Path(dataset.data_prefix["img"])
        self._painter = DetLocalVisualizer(line_width=1, alpha=0.5)
        # Matplotlib would read a name between dollar signs as a formula.
        names = [name.replace("$", r"\$") for name in dataset.metainfo["classes"]]
        self._painter.dataset_meta = dict(classes=names, palette="random")

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for sample in outputs:
            if self._drawn == self.most:
                return
            self._drawn += 1
            path = Path(sample.img_path)
            image = mmcv.imread(path, channel_order="rgb")
            self._painter.add_datasample(
                path.name, image, sample, draw_gt=False, pred_score_thr=_MIN_SCORE
            )
            picture = self._painter.get_image()
            if self.folder is not None:
                inside = (
                    path.is_relative_to(self._images)
                    and ".." not in path.relative_to(self._images).parts
                )
                target = self.folder / (path.relative_to(self._images) if inside else path.name)
                mmcv.imwrite(picture[..., ::-1], str(target))
            if self.wait_time is not None:
                self._painter.show(picture, path.name, self.wait_time)
