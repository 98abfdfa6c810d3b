"""A narrow model of each family, and data for it.

``python -m tests.gpu.families DATA OUT NAME...`` takes each model's first steps in float32.
"""

import sys
from contextlib import ExitStack
from pathlib import Path

import mmvisreason  # noqa: F401

# isort: split
import cv2
import numpy as np
import torch
from mmengine import Config, DefaultScope
from mmengine.hooks import Hook
from torch.optim.swa_utils import update_bn

from mmvisreason import apis
from mmvisreason.datasets.scenes import write_scenes
from tests.fine_grained import write_digits
from tests.runs import ROOT, load
from tools.simulated_gpu.settings import is_simulated

STEPS = 3  # The first sets things up, and the last reads the losses.
_BOXES_ONLY = {
    "model.roi_head.mask_roi_extractor": None,
    "model.roi_head.mask_head": None,
    "val_evaluator.metric": ["bbox"],
}
_FEW = {"model.test_cfg.rcnn.max_per_img": 10, "model.test_cfg.rcnn.score_thr": 0.001}
# As in the COCO configs. `train` gives such a backbone the weights that `write_data` saved.
_FROZEN = {"model.backbone.frozen_stages": 1, "model.backbone.norm_eval": True}
_AOGNET = {"model.backbone.words": (1, 1, 2, 2)}
_RLA = dict(type="mmvisreason.RLAResNet", depth=14, base_channels=16, hidden_channels=8)
_RESNET = dict(_delete_=True, type="mmvisreason.ResNet", depth=14, base_channels=16, num_stages=1)
_RETINANET = {
    "model.backbone": dict(_RLA, frozen_stages=-1, norm_eval=False, init_cfg=None),
    "model.neck": dict(in_channels=[64, 128, 256, 512], out_channels=32),
    "model.bbox_head": dict(in_channels=32, feat_channels=32, stacked_convs=1),
    "model.test_cfg": dict(score_thr=0.001, nms_pre=50, max_per_img=10),
    "train_dataloader.dataset.pipeline.2.scale": (128, 96),
    "val_dataloader.dataset.pipeline.1.scale": (128, 96),
    "test_dataloader.dataset.pipeline.1.scale": (128, 96),
}
_ACNET = {"model.backbone": _RESNET, "model.head": dict(in_channels=64, channels=32, height=2)}
_GLIMPSES = {"model.backbone": _RESNET, "model.feature_channels": 64, "model.sensor.pixels": 32}
_IVR = ROOT / "tools/benchmarks/configs"

# The config, its options, and the folder of data.
FAMILIES = {
    "faster_rcnn_rla": ("mask_rcnn_rla14_scenes", _FEW | _BOXES_ONLY | _FROZEN, "scenes"),
    "mask_rcnn_rla": ("mask_rcnn_rla14_scenes", _FEW, "scenes"),
    "faster_rcnn_aognet": (
        "mask_rcnn_aognet_scenes",
        _AOGNET | _FEW | _BOXES_ONLY | _FROZEN,
        "scenes",
    ),
    "mask_rcnn_aognet": ("mask_rcnn_aognet_scenes", _AOGNET | _FEW, "scenes"),
    "retinanet": ("retinanet_rla50_coco", _RETINANET, "scenes"),
    "ivr_head": (_IVR / "faster_rcnn_ivr_scenes.py", _FEW, "scenes"),
    "ivr_regions": (_IVR / "ivr_scenes.py", {}, "scenes"),
    "classifier": ("rla14_cifar10_small", {}, "colours"),
    "acnet": ("acnet_r18_cub_small", _ACNET, "colours"),
    "vsram": ("vsram_r18_cub_small", _GLIMPSES, "colours"),
    "ram": ("ram_mnist", {}, "digits"),
}
SHORT = {
    "train_dataloader.batch_size": 2,
    "train_dataloader.num_workers": 0,
    "val_dataloader.num_workers": 0,
    "randomness.seed": 0,
    "default_hooks.logger": None,  # It reads the losses by the clock, so in any step.
    "custom_hooks": [dict(type="tests.gpu.families.Watcher")],
}


def _write_backbone(config, options, path):
    """Save random weights, with norm statistics that fit them."""
    cfg = Config.fromfile(next(ROOT.glob(f"configs/*/{config}.py")))
    cfg.merge_from_dict({key: value for key, value in options.items() if key not in _FROZEN})
    torch.manual_seed(0)
    backbone = apis.init_model(cfg, device="cpu").backbone
    update_bn([torch.randn(4, 3, 64, 64)], backbone)
    torch.save(backbone.state_dict(), path)


def write_data(root):
    write_scenes(root / "scenes", "train", 10, seed=0)
    write_scenes(root / "scenes", "val", 2, seed=1)
    write_digits(root / "digits", 10)
    rng = np.random.default_rng(0)
    for split, count in (("train", 4), ("val", 1)):
        for channel, name in enumerate(["blue", "green", "red"]):
            folder = root / "colours" / split / name
            folder.mkdir(parents=True)
            for index in range(count):
                image = rng.integers(100, size=(32, 32, 3)) + 150 * np.eye(3)[channel]
                cv2.imwrite(str(folder / f"{index}.png"), image.astype(np.uint8))
    for name, (config, narrow, _) in FAMILIES.items():
        if _FROZEN.items() <= narrow.items():
            _write_backbone(config, narrow, root / f"{name}.pth")
    return root


class Watcher(Hook):
    """Saves each rank's update to the weights, and keeps the `counts` of the second step."""

    priority = "LOWEST"

    def before_train(self, runner):
        self._first, self._stack = self._weights(runner), ExitStack()

    def after_train_iter(self, runner, batch_idx, **_):
        self._stack.close()
        if batch_idx == 0 and is_simulated():
            from tools.simulated_gpu.counting import count

            Watcher.counts = self._stack.enter_context(count())

    def after_train(self, runner):
        path = Path(runner.work_dir, f"update_{runner.rank}.pt")
        torch.save(self._weights(runner) - self._first, path)

    def _weights(self, runner):
        return torch.cat([x.detach().flatten() for x in runner.model.parameters()]).cpu()


def update(work_dir, rank=0):
    return load(work_dir / f"update_{rank}.pt")


def train(name, data, work_dir, options=(), steps=STEPS, **kwargs):
    config, narrow, folder = FAMILIES[name]
    if (weights := data / f"{name}.pth").is_file():
        kwargs["pretrained"] = str(weights)
    DefaultScope._instance_dict.clear()
    options = SHORT | narrow | dict(options)
    kwargs |= dict(data_root=data / folder, work_dir=work_dir, max_iters=steps)
    return apis.train(config, cfg_options=options, **kwargs)


def train_in_float32(name, data, work_dir):
    """Train without what magnifies rounding errors: Adam, and sampling from nearly tied boxes."""
    sgd = dict(_delete_=True, type="SGD", lr=0.001, momentum=0.9, weight_decay=1e-4)
    options = {"optim_wrapper.optimizer": sgd, "param_scheduler": []}
    if "model.test_cfg.rcnn.max_per_img" in FAMILIES[name][1]:
        options["model.train_cfg.rpn.sampler.num"] = 4096
        options["model.train_cfg.rpn_proposal.max_per_img"] = 20
        options["model.train_cfg.rcnn.sampler.num"] = 64
    train(name, data, work_dir, options, precision="fp32", validate=False)


if __name__ == "__main__":
    data, out, *names = sys.argv[1:]
    for name in names:
        train_in_float32(name, Path(data), Path(out, name))
