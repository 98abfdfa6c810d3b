"""Our checkpoints: what they hold, and when they are written."""

import operator
import os
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from torch import Tensor

from mmvisreason import __version__
from mmvisreason.engine.losses import diverged, loss_hook
from mmvisreason.errors import InputError
from mmvisreason.files import replacing
from mmvisreason.launch.group import on_main
from mmvisreason.registry import HOOKS
from mmvisreason.weights import FORMAT_VERSION

_BETTER = {"greater": operator.gt, "less": operator.lt}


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


def saved_checkpoints(work_dir: Path) -> list[Path]:
    """Return the checkpoints that can be resumed, newest first."""
    saved = [*work_dir.glob("epoch_*.pth"), *work_dir.glob("iter_*.pth")]
    return sorted(saved, key=lambda path: -path.stat().st_mtime_ns)


def write_checkpoint(runner: Any, path: Path, metrics: dict[str, float] | None = None) -> None:
    """Save the run as it stands between two steps, unless its weights are no longer finite.

    With ``metrics``, the file holds those in place of the optimiser's state.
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
    )
    content = dict(meta=meta, state_dict=state)
    if metrics is None:
        content["optimizer"] = runner.optim_wrapper.state_dict()
    else:
        meta["metrics"] = metrics
    runner.call_hook("before_save_checkpoint", checkpoint=content)
    with replacing(path) as file:
        torch.save(plain(content), file)
    runner.logger.info(f"Saved {path}")


@HOOKS.register_module()
class CheckpointHook(Hook):
    """Save every ``interval`` epochs, or steps without ``by_epoch``, and after the last step.

    Args:
        max_keep_ckpts: How many to keep, or -1 for all. Old ones go once the new one is complete.
        save_best: A metric's key, or ``'auto'`` for the first. The weights with its best
            value are kept as ``best.pth``.
        rule: Whether ``'greater'`` or ``'less'`` is better.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        interval: int = 1,
        by_epoch: bool = True,
        max_keep_ckpts: int = -1,
        save_best: str | None = None,
        rule: str = "greater",
    ) -> None:
        if rule not in _BETTER:
            raise InputError(f"default_hooks.checkpoint.rule={rule!r} must be 'greater' or 'less'.")
        if not isinstance(save_best, str | None):
            raise InputError(f"default_hooks.checkpoint.save_best={save_best!r} must be one key.")
        self._is_better = _BETTER[rule]
        self._saved_at = 0
        self.interval, self.by_epoch = interval, by_epoch
        self.max_keep_ckpts = max_keep_ckpts
        self.save_best = save_best

    def after_train_step(self, runner: Any) -> None:
        """Called by our loop once a step, and any epoch that it ends, has been counted."""
        loop = runner.train_loop
        ends_epoch = runner.iter % loop.epoch_steps == 0
        period = self.interval * (loop.epoch_steps if self.by_epoch else 1)
        due = period > 0 and runner.iter % period == 0
        if self._saved_at == runner.iter or not (
            due or runner.iter == loop.last_step or loop.stop_training
        ):
            return
        self._saved_at = runner.iter
        loss_hook(runner).check(runner)
        name = f"epoch_{runner.epoch}" if self.by_epoch and ends_epoch else f"iter_{runner.iter}"
        path = Path(runner.work_dir, f"{name}.pth")
        on_main(lambda: self._save(runner, path))
        runner.message_hub.update_info("last_ckpt", str(path))

    def _save(self, runner: Any, path: Path) -> None:
        write_checkpoint(runner, path)
        with replacing(path.with_name("last_checkpoint")) as file:
            file.write(os.fsencode(path))
        if self.max_keep_ckpts > 0:
            others = [old for old in saved_checkpoints(path.parent) if old != path]
            for old in others[self.max_keep_ckpts - 1 :]:
                old.unlink()

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if self.save_best:
            on_main(lambda: self._save_best(runner, metrics))

    def _save_best(self, runner: Any, metrics: dict[str, float]) -> None:
        key = next(iter(metrics)) if self.save_best == "auto" else str(self.save_best)
        key = next((name for name in metrics if key in (name, name.partition("/")[2])), key)
        if key not in metrics:
            raise InputError(f"save_best={key!r} must be 'auto' or one of {list(metrics)}.")
        path = Path(runner.work_dir, "best.pth")
        # The file itself holds the score to beat, so that a resumed run cannot lose it.
        before = torch.load(path, weights_only=True, mmap=True)["meta"] if path.is_file() else {}
        if key not in before.get("metrics", {}) or self._is_better(
            metrics[key], before["metrics"][key]
        ):
            write_checkpoint(runner, path, metrics)
