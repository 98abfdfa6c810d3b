"""Build a model for use from Python."""

from pathlib import Path

import torch
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope
from torch import nn

from mmvisreason.config.classes import set_class_count
from mmvisreason.config.loading import load_config
from mmvisreason.config.reasoning import graph_from_checkpoint
from mmvisreason.config.runtime import set_mask_format
from mmvisreason.config.start import drop_pretrained
from mmvisreason.launch.device import select_device
from mmvisreason.weights import load_model, read_checkpoint


def init_model(
    config: str | Path | Config,
    checkpoint: str | Path | None = None,
    device: str | torch.device | None = None,
) -> nn.Module:
    """Return a config's model in eval mode. Pretrained backbone weights are not downloaded.

    The class count follows the checkpoint. ``cfg`` and ``dataset_meta`` are set on the model, as
    ``mmdet.apis.inference_detector`` expects. The device is the GPU by default, if there is one.
    """
    cfg = load_config(config)
    drop_pretrained(cfg)
    set_mask_format(cfg, "bitmap")
    weights = None if checkpoint is None else read_checkpoint(checkpoint)
    classes = (weights and weights.classes) or cfg.get("metainfo", {}).get("classes")
    if classes:
        set_class_count(cfg, len(classes))
    if weights is not None:
        graph_from_checkpoint(cfg, weights)
    init_default_scope(cfg.get("default_scope", "mmdet"))
    model = revert_sync_batchnorm(MODELS.build(cfg.model))
    if weights is not None:
        load_model(model, weights)
    model.cfg, model.dataset_meta = cfg, dict(classes=classes)
    return model.to(device or select_device()).to(memory_format=torch.channels_last).eval()
