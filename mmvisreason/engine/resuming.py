"""Put a run back where its checkpoint left it, and say what has changed since."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from mmvisreason.engine.checkpoints import plain, trained_names
from mmvisreason.errors import InputError
from mmvisreason.weights import Checkpoint

# The parts of a config that bear on the weights or scores, and the keys inside them that do not.
_RECIPE = (
    *("model", "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler"),
    *("custom_hooks", "val_dataloader", "val_evaluator"),
)
_HARMLESS = ("init_cfg", "graph", "stop_after", "num_workers", "persistent_workers", "pin_memory")


def _changes(old: Any, new: Any, key: str) -> Iterator[str]:
    if isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            if name not in _HARMLESS:
                yield from _changes(old.get(name), new.get(name), f"{key}.{name}")
    elif old != new:
        yield f"{key} was {old!r} and is {new!r}"


def _report_changes(runner: Any, meta: Mapping[str, Any]) -> None:
    old, new = meta.get("resolved_config"), plain(runner.cfg.to_dict())
    changes = [c for key in _RECIPE if old for c in _changes(old.get(key), new.get(key), key)]
    samples = len(runner.train_dataloader.dataset)
    if meta.get("samples", samples) != samples:
        changes.append(f"the training set had {meta['samples']} samples and has {samples}")
    if changes:
        runner.logger.warning("The run has changed since it was saved:\n  " + "\n  ".join(changes))


def _scaled_batch(cfg: Mapping[str, Any]) -> float | None:
    """Return the images in a step, if the schedule has been scaled to them."""
    scaled = cfg.get("auto_scale_lr") or {}
    accumulation = scaled.get("base_accumulation")  # Scaling leaves this key behind.
    return scaled["base_batch_size"] / accumulation if accumulation else None


def _step_to_continue(runner: Any, meta: Mapping[str, Any]) -> int:
    """Return the step at which the same share of the schedule is done."""
    loop = runner.train_loop
    if not loop.by_epoch:
        before, now = _scaled_batch(meta.get("resolved_config", {})), _scaled_batch(runner.cfg)
        return round(meta["iter"] * before / now) if before and now else meta["iter"]
    if "epoch_steps" not in meta:  # mmdet's own file.
        return meta["epoch"] * loop.epoch_steps
    return meta["iter"] * loop.epoch_steps // meta["epoch_steps"]


def _check_optimizer(runner: Any, checkpoint: Checkpoint) -> None:
    """Refuse momenta that belong to another optimiser, or to other parameters."""
    meta, groups = checkpoint.meta, (checkpoint.optimizer or {})["param_groups"]
    kind = runner.cfg.optim_wrapper.optimizer.type
    stored = meta.get("resolved_config", runner.cfg)["optim_wrapper"]["optimizer"]["type"]
    names = trained_names(runner)
    count = sum(len(group["params"]) for group in groups)
    if stored != plain(kind):
        fault = f"was trained with {stored}, and the config has {kind}"
    elif count != len(names) or meta.get("parameters", names) != names:
        fault = f"optimised other parameters than the config does ({count} and {len(names)})"
    else:
        return
    raise InputError(
        f"{checkpoint.source} {fault}. Resume with its own optim_wrapper, or start a new run in "
        f"another folder with `--cfg-options load_from={checkpoint.source}`."
    )


def continue_run(runner: Any, checkpoint: Checkpoint) -> None:
    """Restore the step, the rates and the optimiser. The weights are loaded already."""
    meta = checkpoint.meta
    if checkpoint.optimizer:
        _check_optimizer(runner, checkpoint)
    _report_changes(runner, meta)
    step = _step_to_continue(runner, meta)
    if step != meta["iter"]:
        runner.logger.warning(f"With this batch and data, step {meta['iter']} becomes {step}.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        runner.train_loop.skip_to(step, meta.get("validations", ()))
    if checkpoint.optimizer:
        runner.optim_wrapper.load_state_dict(checkpoint.optimizer)
    else:
        runner.logger.warning(
            "It was saved with save_optimizer=False, so the momenta start afresh."
        )
    runner.call_hook("after_resume", checkpoint=checkpoint)
    runner.logger.info(f"Continuing after step {step} of {runner.max_iters}.")
