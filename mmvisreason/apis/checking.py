"""Find every problem in a config and its data, by starting a run and taking no step."""

import logging
import tempfile
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.hooks import Hook

from mmvisreason.plan import RunPlan, TrainFlags, make_plan
from mmvisreason.problems import Problem, collecting, fault, going_on


@dataclass
class Findings:
    """The plan and notes on the data, and the problems."""

    notes: list[str]
    problems: list[Problem]


class _Ready(Exception):
    """Training would take its first step now."""


class _StopBeforeTraining(Hook):
    priority = "LOWEST"

    def before_train(self, runner: Any) -> None:
        raise _Ready


def _rehearse(plan: RunPlan, problems: list[Problem]) -> None:
    """Build all and load the weights. Then, if nothing stops a run, try a sample of each split."""
    runner = plan.runner()
    if "train" in plan.datasets:
        runner.register_hook(_StopBeforeTraining())
        with suppress(_Ready):
            runner.train()
    model = runner.network.eval()
    for split, dataset in () if any(p.stops for p in problems) else plan.datasets.items():
        batch = getattr(runner, f"{split}_dataloader").collate_fn([dataset[0]])
        model.training = split == "train"  # Its layers would not normalise a single sample.
        with torch.no_grad():
            if model.training:
                model(**model.data_preprocessor(batch, True), mode="loss")
            else:
                getattr(runner, f"{split}_evaluator").process(model.val_step(batch), batch)


def check(
    config: str | Path | Config, *, splits: Sequence[str] | None = None, **flags: Any
) -> Findings:
    """Do what ``mmvisreason check`` does with ``TrainFlags``, by default on training's splits."""
    notes: list[str] = []
    with tempfile.TemporaryDirectory() as folder, collecting() as problems:
        options, before = TrainFlags(work_dir=folder, **flags), logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            with going_on():
                plan = make_plan(config, options, torch.device("cpu"), splits, checking=True)
                notes += plan.summary
                if plan.datasets:
                    _rehearse(plan, problems)
        except Exception as error:  # A config can name any code, with any arguments.
            detail = "".join(traceback.format_exception_only(error)).strip()
            fault("", "A trial of the model fails", "Correct the config", [detail])
        finally:
            logging.disable(before)
    return Findings(notes, problems)
