"""Write what prediction needs as one safetensors file."""

import logging
from pathlib import Path

from mmengine import Config
from mmengine.logging import print_log

from mmvisreason import __version__
from mmvisreason.apis.models import build_model, config_for
from mmvisreason.config.stored import for_prediction, unlisted
from mmvisreason.errors import InputError
from mmvisreason.weights import FORMAT_VERSION, read_checkpoint
from mmvisreason.weights.portable import write_safetensors


def export(
    checkpoint: str | Path, out: str | Path, *, config: str | Path | Config | None = None
) -> None:
    """Do what ``mmvisreason export`` does. The model is built first, to show that it loads."""
    out = Path(out).expanduser()
    if out.suffix != ".safetensors":
        raise InputError(f"{out} is written as safetensors. End its name in .safetensors.")
    if out.resolve() == Path(checkpoint).expanduser().resolve():
        raise InputError(f"{out} is the checkpoint itself. Name another file.")
    weights = read_checkpoint(checkpoint)
    cfg = config_for(config, weights)
    model = build_model(cfg, weights, "cpu")
    stored = for_prediction(cfg.to_dict(), str(cfg.filename))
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
