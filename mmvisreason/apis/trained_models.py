"""A model for use from Python, and its export as one safetensors file."""

import logging
from pathlib import Path

import torch
from mmengine import Config
from mmengine.logging import print_log
from torch import nn

from mmvisreason import __version__
from mmvisreason.config.stored import for_prediction, unlisted
from mmvisreason.errors import InputError
from mmvisreason.launch.device import select_device
from mmvisreason.plan import Flags, make_plan
from mmvisreason.weights import FORMAT_VERSION
from mmvisreason.weights.portable import write_safetensors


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
    device = torch.device(device or select_device())
    return make_plan(config, Flags(), device, (), checkpoint=checkpoint, whole_masks=True).model()


def export(
    checkpoint: str | Path, out: str | Path, *, config: str | Path | Config | None = None
) -> None:
    """Do what ``mmvisreason export`` does. The model is built first, to show that it loads."""
    out = Path(out).expanduser()
    if out.suffix != ".safetensors":
        raise InputError(f"{out} is written as safetensors. End its name in .safetensors.")
    if out.resolve() == Path(checkpoint).expanduser().resolve():
        raise InputError(f"{out} is the checkpoint itself. Name another file.")
    model = make_plan(config, Flags(), torch.device("cpu"), (), checkpoint=checkpoint).model()
    stored = for_prediction(model.cfg.to_dict(), str(model.cfg.filename))
    meta = dict(
        format_version=FORMAT_VERSION,
        mmvisreason_version=__version__,
        dataset_meta=model.dataset_meta,
        resolved_config=stored,
    )
    write_safetensors(out, model.state_dict(), meta)
    if culprit := unlisted(stored):
        remark = f"No shipped config has {culprit}, so `predict` will need `--config` for {out}."
        print_log(remark, "current", logging.WARNING)
