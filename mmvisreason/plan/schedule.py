"""The batch, the learning rate and the length: a recipe, adapted to the ranks and the flags.

``auto_scale_lr.base_batch_size`` is the recipe's total batch. Once scaled it is this run's, so a
dumped config is not scaled again.
"""

import math
from collections.abc import Mapping
from typing import Any

from mmengine import Config
from mmengine.dist import get_world_size

from mmvisreason.config.loading import Settings
from mmvisreason.config.nodes import as_list, lookup, type_name, walk
from mmvisreason.engine import Runner
from mmvisreason.engine.loaders import with_dataset
from mmvisreason.errors import InputError
from mmvisreason.plan.draft import Draft, TrainFlags
from mmvisreason.problems import warn

_LONGEST_WARM_UP = 0.25  # Of the run: on a small data set, 500 steps times 8 would outlast it.
_TIMES = {"begin", "end", "T_max", "step_size", "milestones", "periods", "total_steps"}
_LOOP_TIMES = {"max_iters", "val_begin", "val_interval", "interval"}
_HOOK_EPOCHS = {"frozen_epochs", "switch_epoch", "num_last_epochs"}


def _schedulers(cfg: Config, by_epoch: bool | None = None) -> list[Any]:
    every = as_list(cfg.get("param_scheduler"))
    return [own for own in every if by_epoch in (None, own.get("by_epoch", True))]


def _warm_up(cfg: Config) -> Any:
    """Return the scheduler that holds the learning rate down for the first steps, if any."""
    for own in _schedulers(cfg, by_epoch=False):
        first = own.get("start_factor", own.get("factor", 1 / 3))
        is_low = type_name(own) in ("LinearLR", "ConstantLR") and first < own.get("end_factor", 1)
        if is_low and "end" in own and not own.get("begin"):
            return own
    return None


def _end_warm_up_at(cfg: Config, end: int) -> None:
    """Move the end of the warm-up, and with it the start of what follows."""
    warm_up = _warm_up(cfg)
    shift = max(end, 2) - warm_up.end
    for scheduler in _schedulers(cfg, by_epoch=False):
        if scheduler.get("begin") == warm_up.end:
            scheduler.begin += shift
            # These count from `begin`, and must keep their place in the run.
            _change(scheduler, {"T_max", "milestones"}, lambda steps: steps - shift)
    warm_up.end += shift


def _change(holder: Any, keys: set[str], rule: Any) -> None:
    """Apply ``rule`` to the times under ``keys``, none of which may fall to 0."""
    for key in keys & holder.keys():
        if times := [max(round(rule(own)), 1) if own > 0 else own for own in as_list(holder[key])]:
            holder[key] = times if isinstance(holder[key], list | tuple) else times[0]


def set_batch(cfg: Config, flag: int | None, ranks: int, shared: bool) -> None:
    """Take ``--batch-size``, or split a ``shared`` batch that is the recipe's total."""
    loader, total = cfg.train_dataloader, shared and lookup(cfg, "auto_scale_lr.base_batch_size")
    loader.batch_size = flag or loader.get("batch_size") or total or 1
    if loader.batch_size == total and not flag:
        shares = ranks * cfg.optim_wrapper.get("accumulative_counts", 1)
        loader.batch_size = max(total // shares, 1)


def _scale_steps(cfg: Config, factor: float, ratio: float) -> None:
    """Have all that is counted in steps cover the same images, at ``ratio`` times the batch."""
    holders = _schedulers(cfg, by_epoch=False)
    if cfg.train_cfg.get("max_iters"):
        saving = lookup(cfg, "default_hooks.checkpoint") or {}
        holders += [cfg.train_cfg] if saving.get("by_epoch", True) else [cfg.train_cfg, saving]
    for holder in holders:
        _change(holder, _TIMES | _LOOP_TIMES, lambda steps: steps * factor)
    if ratio > 1 and (warm_up := _warm_up(cfg)):  # √ratio times the recipe's updates.
        _end_warm_up_at(cfg, round(warm_up.end * ratio**1.5))


def scale_to_batch(cfg: Config, flags: TrainFlags, ranks: int) -> dict[str, str]:
    """Scale the learning rate, and all that is counted in steps of one batch on each rank."""
    batch, optimizer = cfg.train_dataloader.batch_size, cfg.optim_wrapper.optimizer
    accumulation = cfg.optim_wrapper.get("accumulative_counts", 1)
    total, recipe = ranks * batch * accumulation, cfg.get("auto_scale_lr") or {}
    if not recipe.get("base_batch_size") and (flags.auto_scale_lr or recipe.get("enable")):
        raise InputError(
            "Scaling needs the recipe's total batch. Set auto_scale_lr.base_batch_size."
        )
    ratio = total / recipe.get("base_batch_size", total)
    peak = max([own["eta_max"] for own in _schedulers(cfg) if "eta_max" in own] or [optimizer.lr])
    origin, factor = f"the recipe has {peak:g} at batch {recipe.get('base_batch_size', total)}", 1.0
    if "base_batch_size" in recipe and (flags.auto_scale_lr or recipe.get("enable", True)):
        factor = ratio if type_name(optimizer) == "SGD" else math.sqrt(ratio)
        _scale_steps(cfg, accumulation / recipe.get("base_accumulation", 1) / ratio, ratio)
        cfg.auto_scale_lr = dict(enable=True, base_batch_size=total, base_accumulation=accumulation)
    elif ratio != 1 and not flags.lr:
        what = f"The learning rate stays as written, though the batch is {total} and {origin}"
        warn("", what, "`--auto-scale-lr` scales it")
    factor = flags.lr / peak if flags.lr else factor
    for holder in [optimizer, *(own for own in _schedulers(cfg) if type_name(own).endswith("LR"))]:
        for key in {"lr", "eta_min", "eta_max", "min_value"} & holder.keys():
            holder[key] = holder[key] and float(f"{holder[key] * factor:.15g}")
    scaled = f" ({origin}; `--lr` sets it outright)" if factor != 1 and not flags.lr else ""
    return {
        "Batch": f"{ranks} ranks × {batch} images × {accumulation} accumulated = {total}",
        "Learning rate": f"{peak * factor:g}{scaled}",
    }


def _stretch(cfg: Config, factor: float, epoch_steps: int) -> None:
    """Move the schedule's times in proportion. What would fall inside an epoch is set in steps."""
    hooks = as_list(cfg.get("custom_hooks"))
    whole = {hook[key] for hook in hooks for key in _HOOK_EPOCHS & hook.keys()}  # As hooks count.

    def moved(epoch: float) -> float:
        return max(round(epoch * factor), 1) if epoch in whole else round(epoch * factor, 9)

    warm_up = _warm_up(cfg) and _warm_up(cfg).end
    for scheduler in _schedulers(cfg, by_epoch=False):
        _change(scheduler, _TIMES, lambda steps: steps * factor)
    if warm_up:
        _end_warm_up_at(cfg, warm_up)
    for scheduler in _schedulers(cfg):
        unit, times = 1, [own for k in _TIMES & scheduler.keys() for own in as_list(scheduler[k])]
        if scheduler.get("by_epoch", True):
            if "Plateau" not in type_name(scheduler) and any(moved(own) % 1 for own in times):
                unit = epoch_steps
                scheduler.update(by_epoch=False, convert_to_iter_based=False)
            _change(scheduler, _TIMES, lambda epoch, unit=unit: moved(epoch) * unit)
        if type_name(scheduler).startswith("Exponential"):
            scheduler.gamma **= 1 / (factor * unit)
    for hook in hooks:
        _change(hook, _HOOK_EPOCHS, moved)


def _describe(cfg: Config, epoch_steps: int) -> str:
    """Say how the learning rate changes."""
    parts = []
    for own in _schedulers(cfg):
        unit = 1 if own.get("by_epoch", True) else epoch_steps
        drops = [f"{(own.get('begin', 0) + at) / unit:.4g}" for at in own.get("milestones", ())]
        if own is _warm_up(cfg):
            parts.append(f"warm-up for {own.end} steps")
        elif type_name(own).endswith("LR"):
            times = f"× {own.get('gamma', 0.1):g} after epochs {', '.join(drops)}"
            parts.append(times if drops else type_name(own))
    return "; ".join(parts) or "constant"


def _length_of_schedule(settings: Settings, key: str) -> int:
    """Return the length ``key`` as it was when the times of the schedule were last set."""
    cfg = settings.cfg
    timed = [
        path
        for path, own in walk(cfg.get("param_scheduler"), "param_scheduler")
        if own is not _warm_up(cfg) and _TIMES - {"begin"} & own.keys()
    ]
    return (timed and lookup(settings.writer(timed[-1]).after, key)) or lookup(cfg, key)


def plan_schedule(draft: Draft, datasets: Mapping[str, Any]) -> None:
    """Settle the batch, then the learning rate, then the length."""
    cfg, flags, ranks = draft.cfg, draft.flags, get_world_size()
    loop, unit = cfg.train_cfg, "max_iters" if cfg.train_cfg.get("max_iters") else "max_epochs"
    written, meant = loop[unit], _length_of_schedule(draft.settings, f"train_cfg.{unit}")
    set_batch(cfg, flags.batch_size, ranks, draft.task.shares_batch)
    loader = Runner.build_dataloader(with_dataset(cfg.train_dataloader, datasets["train"]), seed=0)
    epoch_steps, lines = max(len(loader), 1), scale_to_batch(cfg, flags, ranks)
    unit_steps = 1 if unit == "max_iters" else epoch_steps
    if flags.epochs:
        before, loop[unit] = loop[unit] * meant / written, flags.epochs * epoch_steps // unit_steps
        _stretch(cfg, loop[unit] / before, epoch_steps)
    elif written != meant:
        what = f"train_cfg.{unit} is {written}, but `param_scheduler` is still the one for {meant}"
        warn("", what, "`--epochs N` sets the length, and moves the learning rate's drops too")
    steps, loop.stop_after = loop[unit] * unit_steps, flags.max_iters
    if warm_up := _warm_up(cfg):
        _end_warm_up_at(cfg, min(warm_up.end, round(steps * _LONGEST_WARM_UP)))
    for plateau in [own for own in _schedulers(cfg) if "Plateau" in type_name(own)]:
        if "val" not in datasets:
            raise InputError("ReduceOnPlateau needs validation. Leave out `--no-validate`.")
        if plateau.get("monitor", "loss") == "loss":
            plateau.monitor = "val/loss"
    length = f"{steps / epoch_steps:.4g} epochs of {epoch_steps} steps, {steps} in all"
    stop = f"; stopping after step {flags.max_iters}" if flags.max_iters else ""
    draft.lines.update(lines, Schedule=_describe(cfg, epoch_steps), Length=length + stop)
