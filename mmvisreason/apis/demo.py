"""Train, score and draw on generated scenes, with no network and no data."""

from pathlib import Path
from typing import Any

from mmvisreason.apis.testing import test
from mmvisreason.apis.training import train
from mmvisreason.datasets.scenes import write_scenes
from mmvisreason.engine.work_dir import WorkDir
from mmvisreason.visualization import DrawDetections

CONFIG = "mask_rcnn_rla14_scenes"
_SCENES = {"train": 800, "val": 100}
_PICTURES = 12


def demo(work_dir: str | Path) -> dict[str, Any]:
    """Return the scores on scenes that the model has not trained on. A second call continues."""
    folder = Path(work_dir)
    data = folder / "scenes"
    for seed, (split, count) in enumerate(_SCENES.items()):
        write_scenes(data, split, count, seed)
    train(CONFIG, work_dir=folder, data_root=data, resume="auto", validate=False)
    checkpoint = WorkDir(folder).checkpoints()[0]
    pictures = DrawDetections(folder / "pictures", most=_PICTURES)
    return test(CONFIG, checkpoint, work_dir=folder, data_root=data, draw=pictures)
