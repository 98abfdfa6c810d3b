"""Tiny data for the fine-grained configs, and settings that make them tiny too."""

import gzip

import numpy as np

from mmvisreason.config.loading import load_config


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


def tiny(name):
    """A shipped config for four epochs of five steps on ``write_digits``, from random weights."""
    cfg = load_config(name)
    cfg.train_dataloader.batch_size = cfg.auto_scale_lr.base_batch_size = 4
    cfg.train_cfg.update(max_epochs=4, val_interval=4)
    cfg.randomness = dict(seed=0)
    cfg.default_hooks.checkpoint.update(interval=1, max_keep_ckpts=-1)
    if "mnist" not in name:
        cfg.model.backbone = dict(
            type="mmvisreason.ResNet", depth=14, base_channels=4, num_stages=1
        )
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
