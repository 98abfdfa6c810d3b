"""Adapt a recipe to the batch at hand, so that it trains alike on any number of ranks.

``auto_scale_lr.base_batch_size`` is the recipe's total batch. Afterwards it is this run's, so a
dumped config is not scaled again. ``auto_scale_lr = None`` turns the adaptation off.
"""

import math
from typing import Any

from mmengine import Config

from mmvisreason.config.loading import as_list, type_name

_LONGEST_WARM_UP = 0.25  # Of the run: on a small data set, 500 steps times 8 would outlast it.
_STEP_COUNTS = {
    *("begin", "end", "T_max", "step_size", "milestones", "periods"),  # Of schedulers.
    *("max_iters", "val_begin", "val_interval", "interval"),
}


def _counted_in_steps(cfg: Config) -> list[Any]:
    return [s for s in as_list(cfg.get("param_scheduler")) if not s.get("by_epoch", True)]


def _warm_up(cfg: Config) -> Any:
    ramps = (s for s in _counted_in_steps(cfg) if type_name(s) == "LinearLR" and "end" in s)
    rising = (s for s in ramps if s.get("start_factor", 1 / 3) < s.get("end_factor", 1))
    return next((s for s in rising if not s.get("begin")), None)


def _end_warm_up_at(cfg: Config, end: int) -> None:
    """Move the end of the warm-up, and with it the start of what follows."""
    warm_up = _warm_up(cfg)
    shift = max(end, 2) - warm_up.end
    for scheduler in _counted_in_steps(cfg):
        if scheduler.get("begin") == warm_up.end:
            scheduler.begin += shift
            # These count from `begin`, and must keep their place in the run.
            if scheduler.get("T_max"):
                scheduler.T_max = max(scheduler.T_max - shift, 1)
            if scheduler.get("milestones"):
                scheduler.milestones = [max(step - shift, 1) for step in scheduler.milestones]
    warm_up.end += shift


def _stretch_steps(cfg: Config, factor: float) -> None:
    def stretch(steps: float) -> float:
        return max(round(steps * factor), 1) if steps > 0 else steps

    holders = _counted_in_steps(cfg)
    if cfg.train_cfg.get("max_iters"):
        holders.append(cfg.train_cfg)
        saving = cfg.get("default_hooks", {}).get("checkpoint") or {}
        holders += [] if saving.get("by_epoch", True) else [saving]
    for holder in holders:
        for key in _STEP_COUNTS.intersection(holder):
            value = holder[key]
            if value is not None:
                holder[key] = (
                    stretch(value) if isinstance(value, int | float) else list(map(stretch, value))
                )


def scale_to_batch(cfg: Config, ranks: int) -> list[str]:
    """Scale the rate and all that is counted in steps. A step is one batch on each rank."""
    batch = cfg.train_dataloader.batch_size
    accumulation = cfg.optim_wrapper.get("accumulative_counts", 1)
    total, optimizer = ranks * batch * accumulation, cfg.optim_wrapper.optimizer
    line = f"Batch: {ranks} ranks × {batch} images × {accumulation} accumulated = {total}."
    recipe = cfg.get("auto_scale_lr") or {}
    if "base_batch_size" not in recipe:
        return [
            f"{line} Rate {optimizer.lr:g}, unscaled: there is no auto_scale_lr.base_batch_size."
        ]

    ratio, recipe_rate = total / recipe["base_batch_size"], optimizer.lr
    rate_factor = ratio if type_name(optimizer) == "SGD" else math.sqrt(ratio)
    optimizer.lr *= rate_factor
    for scheduler in as_list(cfg.get("param_scheduler")):
        if type_name(scheduler).endswith("LR"):
            for key in ("eta_min", "eta_max"):
                if scheduler.get(key):
                    scheduler[key] *= rate_factor
    _stretch_steps(cfg, accumulation / recipe.get("base_accumulation", 1) / ratio)
    if ratio > 1 and (warm_up := _warm_up(cfg)):
        _end_warm_up_at(cfg, round(warm_up.end * ratio**1.5))  # √ratio times the recipe's updates.
    cfg.auto_scale_lr = dict(enable=False, base_batch_size=total, base_accumulation=accumulation)
    origin = f"the recipe has {recipe_rate:g} at batch {recipe['base_batch_size']}"
    way_out = " If you have scaled it already, set auto_scale_lr=None." if ratio != 1 else ""
    return [f"{line} Rate {optimizer.lr:g} ({origin}).{way_out}"]


def fit_warm_up(cfg: Config, total_steps: int) -> list[str]:
    """Shorten a warm-up that would take more than a quarter of the run."""
    warm_up = _warm_up(cfg)
    if warm_up is None:
        return []
    _end_warm_up_at(cfg, min(warm_up.end, round(total_steps * _LONGEST_WARM_UP)))
    return [f"Warm-up: {warm_up.end} of {total_steps} steps."]
