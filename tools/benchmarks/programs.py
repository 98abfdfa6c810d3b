"""Start our detectors, stock mmdet's and torchvision's, each as a program that runs by turns."""

import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmvisreason.catalog import find_config
from tools.benchmarks.turns import Player
from tools.benchmarks.weights import RESNET50, write_detector

MODELS = {
    "faster_rcnn": "Faster R-CNN",
    "mask_rcnn": "Mask R-CNN",
    "faster_rcnn_ivr": "Faster R-CNN with IVR",
}
SMALL = {
    "train_dataloader.dataset.pipeline.2.scale": (320, 256),
    "test_dataloader.dataset.pipeline.1.scale": (320, 256),
    "model.train_cfg.rpn_proposal.max_per_img": 64,
    "model.train_cfg.rcnn.sampler.num": 32,
    "model.test_cfg.rpn.max_per_img": 64,
}


@dataclass(frozen=True)
class Entry:
    """One program: ours, mmdet or torchvision.

    ``model`` and ``backbone`` are parts of a config's name, and ``flags`` go to the command.
    """

    label: str
    program: str
    backbone: str = "r50"
    flags: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    model: str = "faster_rcnn"
    batch: int = 2

    @property
    def config(self) -> str:
        """The name of our config of this model."""
        return f"{self.model}_{self.backbone}_coco"


@dataclass(frozen=True)
class Inputs:
    """What all the programs of a benchmark are given.

    Attributes:
        scratch: A folder for work directories and logs.
        pretrained: The weights of a ResNet-50.
        small: Use small images and few proposals.
        hook: The type of the hook through which MMEngine's loops take turns.
        options: More dotted keys to set in the configs.
    """

    data: Path
    scratch: Path
    pretrained: str = RESNET50
    small: bool = False
    hook: str = "tools.benchmarks.turns.Turns"
    options: Mapping[str, Any] = field(default_factory=dict)


def _config(entry: Entry, inputs: Inputs, folder: Path) -> str:
    """Write the entry's own config, with a fixed order of batches and no pause to save or score."""
    settings: dict[str, Any] = dict(
        custom_hooks=[dict(type=inputs.hook)],
        work_dir=str(folder),
        randomness=dict(seed=0),
        model=dict(backbone=dict(init_cfg=dict(checkpoint=inputs.pretrained))),
        train_dataloader=dict(batch_size=entry.batch, sampler=dict(shuffle=False)),
        train_cfg=dict(max_epochs=1000, val_interval=1000),
        default_hooks=dict(checkpoint=dict(interval=1000)),
    )
    base = f"mmvisreason::{find_config(entry.config).parent.name}/{entry.config}.py"
    if entry.program == "mmdet":
        base = f"mmdet::{entry.model}/{entry.model.replace('_', '-')}_r50_fpn_1x_coco.py"
        located = dict(data_root=str(inputs.data))
        truth = str(inputs.data / "annotations/instances_val2017.json")
        settings["train_dataloader"]["dataset"] = located
        settings["auto_scale_lr"] = dict(enable=True)
        for split in ("val", "test"):
            settings[f"{split}_dataloader"] = dict(dataset=located)
            settings[f"{split}_evaluator"] = dict(ann_file=truth)
    path = folder / "config.py"
    path.write_text("".join(f"{key} = {v!r}\n" for key, v in dict(_base_=base, **settings).items()))
    return str(path)


def _detector(entry: Entry, inputs: Inputs) -> Path:
    path = inputs.scratch / f"{entry.config}.pth"
    if not path.is_file():
        image = min((inputs.data / "val2017").iterdir())
        write_detector(entry.config, image, path, inputs.pretrained)
    return path


def _command(entry: Entry, mode: str, inputs: Inputs, folder: Path) -> list[object]:
    if entry.program == "torchvision":
        flags = ["--pretrained", inputs.pretrained, *["--small"] * inputs.small, *entry.flags]
        peer = "tools.benchmarks.torchvision_peer"
        return [peer, mode, entry.model, inputs.data, entry.batch, *flags]
    config = _config(entry, inputs, folder)
    changes = {**(SMALL if inputs.small else {}), **inputs.options}
    options = [f"{key}={value}" for key, value in changes.items()]
    weights = [_detector(entry, inputs)] if mode == "test" else []
    if entry.program == "mmdet":
        options += [f"load_from={path}" for path in weights]
        return ["tools.benchmarks.stock", mode, config, *options, *entry.flags]
    flags = ["--data-root", str(inputs.data), *entry.flags, *["--cfg-options"] * bool(options)]
    return ["mmvisreason", mode, config, *weights, *flags, *options]


def start(
    entry: Entry, mode: str, inputs: Inputs, deadline: float | None = None
) -> closing[Player]:
    """Start ``entry`` to ``train`` or ``test``. Leaving the returned context ends it."""
    folder = Path(tempfile.mkdtemp(dir=inputs.scratch))
    command = [sys.executable, "-m", *map(str, _command(entry, mode, inputs, folder))]
    return closing(Player(command, entry.env, folder / "log", deadline))
