"""Settings that follow from the machine, and our parts in place of their stock counterparts."""

from copy import deepcopy
from typing import Any

import torch
from mmengine import Config

from mmvisreason.config.loading import as_list, has_masks, type_name, walk
from mmvisreason.errors import InputError
from mmvisreason.launch.device import cores_per_rank, resolve_precision

_MAX_WORKERS = 8
_FUSED = ("SGD", "Adam", "AdamW")
_NUMBERS: dict[str, tuple[type, ...]] = {
    "train_dataloader.batch_size": (int,),
    "train_cfg.max_epochs": (int,),
    "train_cfg.max_iters": (int,),
    "train_cfg.val_interval": (int,),
    "optim_wrapper.accumulative_counts": (int,),
    "optim_wrapper.optimizer.lr": (int, float),
    "auto_scale_lr.base_batch_size": (int,),
    "default_hooks.checkpoint.minutes": (int, float),
    "default_hooks.logger.interval": (int,),
    "val_dataloader.batch_size": (int,),
}
_FROM_ZERO = ("randomness.seed", "train_dataloader.num_workers", "val_dataloader.num_workers")
_ANNOTATION_LOADERS = ("LoadAnnotations", "LoadInstances")
_COMPILED_PADDING = 128  # Pixels. COCO's batches then come in about a dozen shapes.


def _replace(node: Any, key: str, stock: tuple[str, ...], ours: str) -> None:
    """Swap in our class where the config has a stock one, or none."""
    if type_name(node) not in ("", ours, *stock):
        raise InputError(f"{key}.type={node['type']!r} is not supported. Use {stock[0]!r}.")
    node["type"] = f"mmvisreason.{ours}"


def split_keys(split: str) -> list[str]:
    """Return the top-level keys that train, val or test needs."""
    return [
        f"{split}_dataloader",
        f"{split}_cfg",
        "optim_wrapper" if split == "train" else f"{split}_evaluator",
    ]


def check_numbers(cfg: Config) -> None:
    """Refuse a count or a rate for training that is no number or is too low."""
    for key, kinds in (_NUMBERS | dict.fromkeys(_FROM_ZERO, (int,))).items():
        value: Any = cfg
        for part in key.split("."):
            value = (value or {}).get(part)
        zero = key in _FROM_ZERO
        if value is not None and not (type(value) in kinds and (value >= 0 if zero else value > 0)):
            kind = "number" if float in kinds else "whole number"
            raise InputError(
                f"{key} is {value!r}. Make it a {kind} {'from' if zero else 'above'} 0."
            )


def set_loaders(cfg: Config, splits: list[str], device: torch.device) -> None:
    """Fill in the workers and pinned memory, where the config leaves them open."""
    cores, on_gpu = cores_per_rank(), device.type == "cuda"
    workers = min(_MAX_WORKERS, max(cores - 1, 1) if on_gpu else cores // 8)
    for split in splits:
        loader = cfg[f"{split}_dataloader"]
        loader.setdefault("num_workers", workers)
        loader.setdefault("pin_memory", on_gpu)
        loader.persistent_workers = loader.num_workers > 0 and loader.get(
            "persistent_workers", True
        )
        if split != "train":  # Every image is scored once, whatever the number of ranks.
            loader.update(sampler=dict(type="DefaultSampler", shuffle=False), drop_last=False)
        elif type_name(loader.sampler) == "InfiniteSampler":  # Our loop goes by epochs itself.
            loader.sampler.type = "DefaultSampler"


def set_training(cfg: Config, device: torch.device, precision: str | None) -> list[str]:
    """Choose the loop, the precision, the optimiser's kernel and the hooks for training."""
    cfg.train_cfg.pop("by_epoch", None)
    _replace(cfg.train_cfg, "train_cfg", ("EpochBasedTrainLoop", "IterBasedTrainLoop"), "TrainLoop")
    wrapper = cfg.optim_wrapper
    _replace(wrapper, "optim_wrapper", ("OptimWrapper", "AmpOptimWrapper"), "PrecisionOptimWrapper")
    wrapper.pop("dtype", None)
    wrapper.precision = resolve_precision(precision or wrapper.get("precision", "auto"), device)
    if type_name(wrapper.optimizer) in _FUSED and "foreach" not in wrapper.optimizer:
        wrapper.optimizer.setdefault("fused", True)
    hooks = cfg.setdefault("default_hooks", {})
    hooks["checkpoint"] = hooks.get("checkpoint") or {}
    _replace(hooks["checkpoint"], "default_hooks.checkpoint", ("CheckpointHook",), "CheckpointHook")
    return [f"Training on {device} in {wrapper.precision}."]


def set_scoring(cfg: Config, split: str, precision: str, *, full_masks: bool = False) -> None:
    """Choose the loop of ``split``, val or test. Masks go straight to RLE unless they are drawn."""
    stock = f"{split.capitalize()}Loop"
    loop = cfg[f"{split}_cfg"]
    _replace(loop, f"{split}_cfg", (stock,), stock)
    loop.pop("fp16", None)
    loop.precision = precision
    set_mask_format(cfg, "bitmap" if full_masks else "rle")


def _annotation_steps(dataset: Any) -> list[Any]:
    steps = (node for _, node in walk(dataset))
    return [step for step in steps if type_name(step) in _ANNOTATION_LOADERS]


def set_val_loss(cfg: Config) -> list[str]:
    """Have validation measure the loss, on annotations that are loaded as they are in training."""
    loop, dataset = cfg.val_cfg, cfg.val_dataloader.dataset
    loop.pop("loss_pipeline", None)  # A dumped config has one, and its pipelines may have changed.
    loaders = _annotation_steps(cfg.train_dataloader.dataset)
    if not (loop.setdefault("loss", True) and loaders):
        return []
    scores_masks = any("segm" in as_list(m.get("metric")) for m in as_list(cfg.val_evaluator))
    if not dataset.get("pipeline") or (has_masks(cfg) and not scores_masks):
        loop.loss = False
        return ["No validation loss: it needs a plain data set and, with masks, the `segm` metric."]
    load, *rest = (step for step in dataset.pipeline if type_name(step) not in _ANNOTATION_LOADERS)
    loop.loss_pipeline = deepcopy([load, loaders[0], *rest])
    return []


def set_mask_format(cfg: Config, mask_format: str) -> None:
    """Have our RoI head predict masks as ``bitmap`` or ``rle``."""
    if type_name(cfg.model.get("roi_head")) in ("BatchedRoIHead", "IVRRoIHead"):
        cfg.model.test_cfg.rcnn.mask_format = mask_format


def set_compiled(cfg: Config) -> None:
    """Pad images to a few shapes, and have the runner compile the static part of the model."""
    cfg.compile_static = True
    preprocessor = cfg.model.get("data_preprocessor")
    if type_name(preprocessor) == "ChannelsLastPreprocessor":
        # Anchors on the extra padding are not trained on.
        preprocessor.setdefault("valid_size_divisor", preprocessor.pad_size_divisor)
        preprocessor.pad_size_divisor = _COMPILED_PADDING
