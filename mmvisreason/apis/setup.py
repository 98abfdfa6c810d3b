"""The steps that training and testing share."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import torch
from mmengine import Config
from mmengine.registry import DATASETS, MODELS, DefaultScope

from mmvisreason.checks import check_run
from mmvisreason.config import classification, detection, reasoning, runtime, scaling
from mmvisreason.config.flipping import name_sides
from mmvisreason.config.loading import is_classifier, type_name
from mmvisreason.engine import Runner
from mmvisreason.engine.loaders import with_dataset
from mmvisreason.errors import InputError
from mmvisreason.files import make_writable
from mmvisreason.problems import collecting
from mmvisreason.weights import Checkpoint

# What MMEngine's registries and Python itself say about a wrong type or key in a config.
_CONFIG_FAULT = re.compile(r"is not in the \S+ registry|__init__\(\) (got an unexpected|missing)")


def set_work_dir(cfg: Config, work_dir: str | Path | None) -> Path:
    """Settle the work directory: the argument, the config's, or ``work_dirs/<config name>``."""
    default = Path("work_dirs", Path(cfg.filename or "run").stem)
    cfg.work_dir = os.fspath(Path(work_dir or cfg.get("work_dir") or default).expanduser())
    return Path(cfg.work_dir)


def set_data(
    cfg: Config,
    splits: list[str],
    device: torch.device,
    root: str | Path | None,
    trained: Sequence[str] | None,
) -> list[str]:
    """Find the data of ``splits``, and settle the classes. Return lines for the log."""
    for key in (key for split in splits for key in runtime.split_keys(split)):
        if cfg.get(key) is None:
            raise InputError(f"{cfg.filename} defines no `{key}`. Add it.")
    tests_on_val = "val" in splits and cfg.get("test_dataloader") == cfg.val_dataloader
    task = classification if is_classifier(cfg) else detection
    notes = task.prepare_data(cfg, splits, None if root is None else str(root), trained)
    if "train" in splits:
        notes += name_sides(cfg)
    reasoning.check_regions(cfg, splits)
    if tests_on_val:  # So that the dumped config serves `test` too.
        cfg.test_dataloader, cfg.test_evaluator = deepcopy((cfg.val_dataloader, cfg.val_evaluator))
    runtime.set_loaders(cfg, splits, device)
    return notes


@contextmanager
def building(cfg: Config) -> Iterator[None]:
    """Report a wrong type or key as a fault in the config."""
    try:
        yield
    except (KeyError, TypeError) as error:
        if not _CONFIG_FAULT.search(str(error)):
            raise
        detail = str(error.args[0]).partition(" Please check")[0].rstrip(".")
        raise InputError(f"{cfg.filename}: {detail}. Correct that key or type.") from error


def make_runner(
    cfg: Config,
    splits: Sequence[str],
    notes: list[str],
    device: torch.device,
    checkpoint: Checkpoint | None,
) -> Runner:
    """Build the runner for ``splits``, and log what was decided on the way to it."""
    make_writable(Path(cfg.work_dir), "--work-dir")
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
        with collecting(stop=True) as warnings:
            datasets = {s: DATASETS.build(cfg[f"{s}_dataloader"].dataset) for s in splits}
        if "train" in splits:
            loader = Runner.build_dataloader(
                with_dataset(cfg.train_dataloader, datasets["train"]), 0
            )
            steps = cfg.train_cfg.get("max_iters") or cfg.train_cfg.max_epochs * len(loader)
            notes += scaling.fit_warm_up(cfg, steps)
            if type_name(cfg.model.backbone) == "RLAResNet":
                cfg.model.backbone.warm_start = MODELS.build(cfg.model.backbone).warm_start
    runner = Runner(cfg, datasets, device, checkpoint, cfg.get("started_from") == "random weights")
    for note in [*notes, *map(str, warnings)]:
        runner.logger.info(note)
    check_run(runner, splits)
    return runner
