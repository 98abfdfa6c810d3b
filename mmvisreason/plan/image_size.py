"""The size of the images: ``--image-size``, and a test pipeline that follows validation."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from mmengine import Config

from mmvisreason.config.loading import Settings
from mmvisreason.config.nodes import as_list, flatten, lookup, type_name, walk
from mmvisreason.config.stored import stored_pipeline
from mmvisreason.errors import InputError
from mmvisreason.weights import Checkpoint

_VAL, _TEST = (f"{split}_dataloader.dataset.pipeline" for split in ("val", "test"))
_SIZES = ("scale", "scales", "crop_size")  # Of the steps that decide what the network sees.
_CANVASES = ("size", "img_scale", "border", "random_size_range", "max_size")
_HOLDERS = (
    *("train_dataloader", "val_dataloader", "test_dataloader", "tta_pipeline", "custom_hooks"),
    "model.data_preprocessor",
)
_STRIDE = 32  # Padding to a fixed size must suit the coarsest stage of a backbone.


def _pixels(value: Any) -> Iterator[int]:
    for item in as_list(value):
        yield from _pixels(item) if isinstance(item, list | tuple) else [item] * (type(item) is int)


def size_of(cfg: Config, split: str) -> list[int]:
    """Return the longer and the shorter side that a split's last resize or crop allows, if any."""
    steps = (step for _, step in walk(lookup(cfg, f"{split}_dataloader.dataset")))
    sizes = [step[key] for step in steps for key in _SIZES if any(_pixels(step.get(key)))]
    pairs = sizes[-1] if sizes and isinstance(lookup(sizes[-1], "0"), list | tuple) else sizes[-1:]
    sides = [[side for side in _pixels(pair) if side > 0] for pair in pairs]
    return max(([max(own), min(own)] for own in sides), default=[])


def _resized(value: Any, now: list[int], size: int, step: Any) -> Any:
    """Scale a size. A bound that keeps the aspect ratio becomes a square, for the longer side."""
    if type(value) is int and value != -1:  # -1 leaves a side free.
        multiple = _STRIDE if "size" in step and "Pad" in type_name(step) else 1
        return -(-round(value * size / now[0]) // multiple) * multiple
    if not isinstance(value, list | tuple):
        return value
    if step.get("keep_ratio") and list(map(type, value)) == [int, int]:
        return (round(size * min(max(value) / now[0], min(value) / now[1])),) * 2
    return type(value)(_resized(item, now, size, step) for item in value)


def plan_pipelines(settings: Settings, size: int | None, trained: Checkpoint | None) -> None:
    """Have testing see the images as validation did, and give every pipeline the ``size``.

    A run records the test pipeline of its config if the command line has changed it. Where that
    config meets the ``trained`` checkpoint again, the change holds.
    """
    cfg, options = settings.cfg, settings.layers[-1]
    configured = lookup(options.before, _TEST)
    if configured and lookup(cfg, _VAL) and settings.follows(_TEST, _VAL):
        cfg.test_dataloader.dataset.pipeline = deepcopy(lookup(cfg, _VAL))
        configured = lookup(options.before, _VAL)
    recorded = trained and lookup(trained.meta, "resolved_config.configured_pipeline")
    changed_now = size or options.writes(_VAL) or options.writes(_TEST)
    if trained and recorded and flatten(recorded) == flatten(configured) and not changed_now:
        cfg.test_dataloader.dataset.pipeline = stored_pipeline(trained, configured)
    if size:
        sizes = {s: size_of(cfg, s) for s in ("test", "val", "train") if cfg.get(f"{s}_dataloader")}
        if unsized := [split for split, own in sizes.items() if not own]:
            raise InputError(
                f"--image-size needs a Resize step in {unsized[0]}_dataloader. Add one."
            )
        now = next(iter(sizes.values()))
        for _, step in walk([lookup(cfg, key) for key in _HOLDERS]):
            for key in step.keys() & {*_SIZES, *_CANVASES}:
                step[key] = _resized(step[key], now, size, step)
    if flatten(configured) != flatten(lookup(cfg, _TEST)):
        cfg.configured_pipeline = configured
