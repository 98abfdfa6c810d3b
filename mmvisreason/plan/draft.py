"""What a plan is made from: the flags, and the config that each step of planning then edits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from mmengine import Config

from mmvisreason.config.loading import Settings
from mmvisreason.config.nodes import lookup
from mmvisreason.config.stored import stored_config
from mmvisreason.config.unknown_keys import FLAGS, RUN_KEYS, checked_settings
from mmvisreason.errors import InputError
from mmvisreason.problems import going_on
from mmvisreason.tasks import Task
from mmvisreason.weights import Checkpoint

_COUNTS = (
    *("train_cfg.max_epochs", "train_cfg.max_iters", "train_cfg.val_interval"),
    *("train_dataloader.batch_size", "val_dataloader.batch_size", "test_dataloader.batch_size"),
    *("optim_wrapper.accumulative_counts", "auto_scale_lr.base_batch_size"),
    "default_hooks.logger.interval",
)
_RATES = ("optim_wrapper.optimizer.lr", "default_hooks.checkpoint.minutes")
_FROM_ZERO = ("randomness.seed", "train_dataloader.num_workers", "val_dataloader.num_workers")


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Those of every run, which the APIs take as keywords. None leaves a choice to the config."""

    cfg_options: Mapping[str, Any] | None = None
    data_root: str | Path | None = None
    work_dir: str | Path | None = None
    image_size: int | None = None
    precision: str | None = None

    def __post_init__(self) -> None:
        for name in ("image_size", "epochs", "batch_size", "max_iters", "lr"):
            _check_number(name, getattr(self, name, None), whole=name != "lr")


@dataclass(frozen=True, kw_only=True)
class TrainFlags(Flags):
    """Those of ``train`` and ``check``. ``resume`` is ``'auto'`` or a checkpoint's path."""

    pretrained: str | None = None
    resume: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    auto_scale_lr: bool = False
    max_iters: int | None = None
    compile: bool = False


def _check_number(key: str, value: Any, *, whole: bool = True, zero: bool = False) -> None:
    """Refuse a count or a learning rate that is no finite number, or is too low."""
    kinds = (int,) if whole else (int, float)
    sound = type(value) in kinds and 0 <= value < float("inf") and (zero or value)
    if value is not None and not sound:
        wanted = f"{'whole ' * whole}number {'from' if zero else 'above'} 0"
        raise InputError(f"{key} is {value!r}. Make it a {wanted}.")


@dataclass(frozen=True)
class Draft:
    """A plan in the making. Only ``make_plan`` and its steps see it.

    Attributes:
        flags: ``TrainFlags`` where the run trains.
        checking, whole_masks, tta: As in ``make_plan``.
        lines, notes: The summary's rows by title, and what follows it in the log.
    """

    settings: Settings
    flags: Any
    task: Task
    device: torch.device
    checking: bool
    whole_masks: bool
    tta: bool
    lines: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def cfg(self) -> Config:
        """The config, as it stands."""
        return self.settings.cfg


def read_settings_for(config: Any, flags: Flags, trained: Checkpoint | None) -> Settings:
    """Read and check ``config``, or else the one that is stored with the ``trained`` weights."""
    for key in flags.cfg_options or ():
        if key in FLAGS and getattr(flags, FLAGS[key][2:].replace("-", "_"), None):
            raise InputError(f"`{FLAGS[key]}` and `--cfg-options {key}` set the same. Keep one.")
        if config is None and not key.startswith(("model", "test_dataloader.dataset.pipeline")):
            raise InputError(
                f"--cfg-options: `{key}` would have no effect. A checkpoint's own config has only "
                "`model` and `test_dataloader.dataset.pipeline`."
            )
    if config is None:
        if trained is None:
            raise InputError("A model needs a config or a checkpoint. Pass one.")
        config = stored_config(trained)
    cfg = (settings := checked_settings(config, flags.cfg_options)).cfg
    for key in (*_COUNTS, *_FROM_ZERO, *_RATES):
        with going_on():
            _check_number(key, lookup(cfg, key), whole=key not in _RATES, zero=key in _FROM_ZERO)
    for key in [key for key in cfg if key.endswith("_pipeline") and key not in RUN_KEYS]:
        cfg.pop(key)  # In a dumped config, such a variable would seem to do something.
    if preprocessor := cfg.pop("data_preprocessor", None):  # As mmpretrain's configs have it.
        cfg.model.setdefault("data_preprocessor", preprocessor)
    cfg.default_scope = cfg.get("default_scope") or "mmdet"
    default = Path("work_dirs", Path(cfg.filename or "run").stem)
    cfg.work_dir = str(Path(flags.work_dir or cfg.get("work_dir") or default).expanduser())
    return settings
