"""Settings that follow from the machine, and our loops in place of their stock counterparts."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine import Config

from mmvisreason.config.nodes import lookup, type_name
from mmvisreason.errors import InputError
from mmvisreason.launch.device import cores_per_rank, resolve_precision
from mmvisreason.plan.draft import Draft

_MAX_WORKERS = 8
_FUSED = ("SGD", "Adam", "AdamW")
_DTYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32"}  # Of AmpOptimWrapper.


def _require(cfg: Config, key: str, *kinds: str) -> Any:
    """Return the part at ``key``, if it is of a type that we replace, or names none."""
    node = lookup(cfg, key)
    if type_name(node) not in ("", *kinds):
        raise InputError(f"{key}.type={node['type']!r} is not supported. Use {kinds[0]!r}.")
    return node


def _replace(cfg: Config, key: str, ours: str, *stock: str) -> Any:
    node = _require(cfg, key, *stock, ours)
    node["type"] = f"mmvisreason.{ours}"
    return node


def _set_loader(cfg: Config, split: str, device: torch.device) -> None:
    """Fill in the workers and pinned memory, where the config leaves them open."""
    key, cores, on_gpu = f"{split}_dataloader", cores_per_rank(), device.type == "cuda"
    loader = cfg[key]
    loader.setdefault("num_workers", min(_MAX_WORKERS, max(cores - 1, 1) if on_gpu else cores // 8))
    loader.setdefault("pin_memory", on_gpu)
    loader.persistent_workers = loader.num_workers > 0 and loader.get("persistent_workers", True)
    if split != "train":  # Every image is scored once, whatever the number of ranks.
        _require(cfg, f"{key}.sampler", "DefaultSampler")
        if loader.get("drop_last"):
            raise InputError(f"{key}.drop_last would leave images unscored. Remove it.")
        loader.update(sampler=dict(type="DefaultSampler", shuffle=False), drop_last=False)
    elif type_name(loader.sampler) == "InfiniteSampler":  # Our loop goes by epochs itself.
        loader.sampler.type = "DefaultSampler"


def _set_saving(cfg: Config) -> None:
    """Choose the checkpoint hook."""
    if cfg.setdefault("default_hooks", {}).setdefault("checkpoint", {}) is None:
        raise InputError(
            "default_hooks.checkpoint is None, but a run that is stopped must save. To save no "
            "more than that, set its interval=-1, save_last=False and save_best=None."
        )
    _replace(cfg, "default_hooks.checkpoint", "CheckpointHook", "CheckpointHook")


def _set_training(cfg: Config, device: torch.device, precision: str | None) -> str:
    """Choose the loop and the optimiser's kernel. Return the precision."""
    if cfg.get("runner_type", "Runner") != "Runner":
        raise InputError(f"runner_type={cfg.runner_type!r} is not supported. Remove it.")
    _require(cfg, "model_wrapper_cfg", "MMDistributedDataParallel")
    loop = _replace(cfg, "train_cfg", "TrainLoop", "EpochBasedTrainLoop", "IterBasedTrainLoop")
    loop.pop("by_epoch", None)
    stock = ("OptimWrapper", "AmpOptimWrapper")
    wrapper = _replace(cfg, "optim_wrapper", "PrecisionOptimWrapper", *stock)
    dtype = str(wrapper.pop("dtype", None) or "auto").removeprefix("torch.")
    precision = precision or wrapper.get("precision") or _DTYPES.get(dtype, dtype)
    wrapper.precision = resolve_precision(precision, device)
    if type_name(wrapper.optimizer) in _FUSED and "foreach" not in wrapper.optimizer:
        wrapper.optimizer.setdefault("fused", True)
    return wrapper.precision


def _set_scoring(cfg: Config, split: str, device: torch.device, precision: str | None) -> str:
    """Choose the loop of val or test. Return its precision."""
    loop = _replace(cfg, f"{split}_cfg", *[f"{split.capitalize()}Loop"] * 2)
    if split == "val":
        loop.setdefault("loss", True)
    stated = "auto" if loop.pop("fp16", False) else loop.get("precision", "fp32")
    loop.precision = resolve_precision(precision or stated, device)
    return loop.precision


def _check_process_group(cfg: Config, on_cpu: bool) -> None:
    """Allow a time-out, and the backend that follows from the device anyway."""
    for key, value in (lookup(cfg, "env_cfg.dist_cfg") or {}).items():
        is_timeout = key == "timeout" and type(value) in (int, float) and value > 0
        if not (is_timeout or (key == "backend" and value in ("nccl", None, *["gloo"] * on_cpu))):
            raise InputError(
                f"env_cfg.dist_cfg.{key}={value!r} is not supported. GPUs use NCCL and CPUs Gloo. "
                "Set only `timeout`, in seconds."
            )


def plan_machine(draft: Draft, splits: Sequence[str]) -> str:
    """Set up each split's loader and loop. Return the precision of training, or else of testing."""
    cfg, device, flag = draft.cfg, draft.device, draft.flags.precision
    precision = resolve_precision(flag or "fp32", device)
    if splits:
        _check_process_group(cfg, device.type == "cpu")
    for split in splits:
        _set_saving(cfg)
        _set_loader(cfg, split, device)
        if split != "train":
            precision = _set_scoring(cfg, split, device, flag if split == "test" else None)
    if "train" in splits:
        precision = _set_training(cfg, device, flag)
        if draft.flags.compile:
            cfg.compile_static = True
    if draft.checking:  # A back end might start a run on a server.
        (cfg.get("visualizer") or {}).pop("vis_backends", None)
    return precision
