"""Build a model for use from Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, init_default_scope
from torch import nn

from mmvisreason.apis.setup import building
from mmvisreason.config.classes import set_class_count
from mmvisreason.config.loading import as_list, load_config
from mmvisreason.config.reasoning import graph_from_checkpoint
from mmvisreason.config.runtime import set_mask_format
from mmvisreason.config.start import drop_pretrained
from mmvisreason.config.stored import stored_config
from mmvisreason.errors import InputError
from mmvisreason.launch.device import select_device
from mmvisreason.text import clean_name
from mmvisreason.weights import Checkpoint, load_model, read_checkpoint


def config_for(
    config: str | Path | Config | None,
    weights: Checkpoint | None,
    options: Mapping[str, Any] | None = None,
) -> Config:
    """Load ``config``, or else the one that is stored with the ``weights``."""
    if config is not None:
        return load_config(config, options)
    if weights is None:
        raise InputError("A model needs a config or a checkpoint. Pass one.")
    return load_config(stored_config(weights), options)


def build_model(cfg: Config, weights: Checkpoint | None, device: str | torch.device) -> Any:
    """Fit ``cfg`` to the classes and the graph of the ``weights``, and load them in eval mode."""
    drop_pretrained(cfg)
    stated = as_list((cfg.get("metainfo") or {}).get("classes"))
    classes = (weights and weights.classes) or list(map(clean_name, stated)) or None
    if classes:
        set_class_count(cfg, len(classes))
    if weights is not None:
        graph_from_checkpoint(cfg, weights)
    init_default_scope(cfg.get("default_scope", "mmdet"))
    with building(cfg):
        model = revert_sync_batchnorm(MODELS.build(cfg.model))
    if weights is not None:
        load_model(model, weights)
    model.cfg, model.dataset_meta = cfg, dict(classes=classes)
    return model.to(device).to(memory_format=torch.channels_last).eval()


def init_model(
    config: str | Path | Config | None,
    checkpoint: str | Path | None = None,
    device: str | torch.device | None = None,
) -> nn.Module:
    """Return a config's model in eval mode. Pretrained backbone weights are not downloaded.

    The class count follows the checkpoint, and so does the whole config if that is None. ``cfg``
    and ``dataset_meta`` are set on the model, as ``mmdet.apis.inference_detector`` expects. The
    device is the GPU by default, if there is one.
    """
    weights = None if checkpoint is None else read_checkpoint(checkpoint)
    cfg = config_for(config, weights)
    set_mask_format(cfg, "bitmap")
    return build_model(cfg, weights, device or select_device())
