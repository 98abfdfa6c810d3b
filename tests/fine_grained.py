"""Tiny data for the fine-grained configs, and settings that make them tiny too."""

import gzip
import tempfile
from functools import cache

import numpy as np
import torch

from mmvisreason.config.loading import load_config
from mmvisreason.models.backbones import ResNet

_RESNET = dict(depth=14, base_channels=4, num_stages=1)


def write_idx(path, array):
    data = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes() + array.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def write_digits(root, count=20):
    """MNIST's files, where the digit d is a square of the grey 100 + 10 d."""
    labels = np.arange(count, dtype=np.uint8) % 10
    images = np.broadcast_to(100 + 10 * labels[:, None, None], (count, 28, 28))
    for split in ("train", "t10k"):
        write_idx(root / f"{split}-images-idx3-ubyte.gz", images)
        write_idx(root / f"{split}-labels-idx1-ubyte.gz", labels)
    return root


@cache
def _weights():
    """A file that lasts as long as this process, since a random backbone is never frozen."""
    file = tempfile.NamedTemporaryFile(suffix=".pth")  # noqa: SIM115
    torch.manual_seed(0)
    torch.save(ResNet(**_RESNET).state_dict(), file.name)
    return file


def tiny(name):
    """A shipped config for four epochs of five steps on ``write_digits``."""
    cfg = load_config(name)
    cfg.train_dataloader.batch_size = cfg.auto_scale_lr.base_batch_size = 4
    cfg.train_cfg.update(max_epochs=4, val_interval=4)
    cfg.randomness = dict(seed=0)
    cfg.default_hooks.checkpoint.update(interval=1, max_keep_ckpts=-1)
    if "mnist" not in name:
        start = dict(type="Pretrained", checkpoint=_weights().name)
        cfg.model.backbone = dict(_RESNET, type="mmvisreason.ResNet", init_cfg=start)
        for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
            for step in loader.dataset.pipeline:
                step.update({key: 32 for key in ("scale", "crop_size") if key in step})
    if "acnet" in name:
        cfg.model.head.update(in_channels=16, channels=32, height=2)
        cfg.custom_hooks[0].frozen_epochs = 2
    elif "mnist" not in name:
        cfg.model.update(feature_channels=16, sensor=dict(pixels=32, native_step=8))
        cfg.model.head.in_channels = 16
    return cfg
