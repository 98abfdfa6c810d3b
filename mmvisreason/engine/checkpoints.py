"""Our checkpoints: what they hold."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmvisreason import __version__
from mmvisreason.engine.losses import diverged
from mmvisreason.files import replacing
from mmvisreason.weights import FORMAT_VERSION


def plain(value: Any) -> Any:
    """Copy ``value`` as CPU tensors and built-in data, which a weights-only load accepts."""
    if isinstance(value, Tensor):
        return value.detach().cpu().contiguous()
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = map(plain, value)
        return tuple(items) if isinstance(value, tuple) else list(items)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    return str(value) if isinstance(value, PurePath) else repr(value)


def trained_names(runner: Any) -> list[str]:
    """Name the optimiser's parameters, in the order in which its state numbers them."""
    names = {parameter: name for name, parameter in runner.network.named_parameters()}
    return [names[parameter] for parameter in runner.optim_wrapper.parameters]


def write_checkpoint(runner: Any, path: Path, *, optimizer: bool, **more: Any) -> None:
    """Save the run as it stands between two steps, unless its weights are no longer finite.

    ``more`` joins its ``meta``.
    """
    state = plain(runner.network.state_dict())
    if broken := [key for key, tensor in state.items() if not tensor.isfinite().all()]:
        raise diverged(runner, f"after step {runner.iter}, {broken[0]} is not finite")
    meta = dict(
        format_version=FORMAT_VERSION,
        mmvisreason_version=__version__,
        dataset_meta=runner.cfg.metainfo,
        resolved_config=runner.cfg.to_dict(),
        started_from=runner.cfg.started_from,
        seed=runner.seed,
        epoch=runner.epoch,
        iter=runner.iter,
        epoch_steps=runner.train_loop.epoch_steps,
        samples=len(runner.train_dataloader.dataset),
        **more,
    )
    content = dict(meta=meta, state_dict=state)
    if optimizer:
        meta["parameters"] = trained_names(runner)
        content["optimizer"] = runner.optim_wrapper.state_dict()
    runner.call_hook("before_save_checkpoint", checkpoint=content)
    with replacing(path) as file:
        torch.save(plain(content), file)
    runner.logger.info(f"Saved {path}")
