"""The plan, and the one order in which it is decided."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

import torch
from mmengine import Config
from mmengine.dist import get_world_size
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope, init_default_scope

from mmvisreason.config.unknown_keys import blaming
from mmvisreason.engine import Runner
from mmvisreason.engine.work_dir import WorkDir
from mmvisreason.files import make_writable
from mmvisreason.launch.group import on_main
from mmvisreason.plan.data import plan_data
from mmvisreason.plan.draft import Draft, Flags, read_settings_for
from mmvisreason.plan.image_size import plan_pipelines
from mmvisreason.plan.machine import plan_machine
from mmvisreason.plan.model import plan_model
from mmvisreason.plan.schedule import plan_schedule
from mmvisreason.plan.start import Start, checkpoint_to_resume, plan_start
from mmvisreason.problems import Problem, collecting
from mmvisreason.tasks import Task, choose_task
from mmvisreason.text import printable
from mmvisreason.weights import load_model, read_checkpoint


@dataclass(frozen=True)
class RunPlan:
    """All that has been decided. Nothing changes it afterwards.

    Attributes:
        datasets: The built data set of each split that the run uses.
        summary: The plan in a few lines, and then any further notes.
        warnings: What was found on the way, for the log.
    """

    task: Task
    classes: tuple[str, ...]
    datasets: Mapping[str, Any]
    start: Start
    device: torch.device
    precision: str
    work_dir: WorkDir
    summary: tuple[str, ...]
    warnings: tuple[Problem, ...]
    _config: Config = field(repr=False)

    def config(self) -> Config:
        """Return a copy of MMEngine's config for this run."""
        return deepcopy(self._config)

    def runner(self) -> Runner:
        """Build the runner, and begin its log with the plan."""
        make_writable(self.work_dir.path, "--work-dir")
        with blaming(cfg := self.config()):
            weights = self.start.checkpoint, self.start.from_scratch
            runner = Runner(cfg, self.datasets, self.device, *weights)
        for note in self.summary:
            runner.logger.info(note)
        for warning in self.warnings:
            warning.report()
        return runner

    def model(self) -> Any:
        """Build the model with its weights, in eval mode and on the device."""
        init_default_scope((cfg := self.config()).default_scope)
        with blaming(cfg):
            network = revert_sync_batchnorm(MODELS.build(cfg.model))
        if self.start.checkpoint:
            load_model(network, self.start.checkpoint)
        for warning in self.warnings:
            warning.report()
        network.cfg, network.dataset_meta = cfg, dict(classes=list(self.classes) or None)
        return network.to(self.device).to(memory_format=torch.channels_last).eval()


def make_plan(
    config: str | Path | Config | None,
    flags: Flags,
    device: torch.device,
    splits: Sequence[str] | None = None,
    *,
    checkpoint: str | Path | None = None,
    whole_masks: bool = False,
    tta: bool = False,
    checking: bool = False,
) -> RunPlan:
    """Plan a run. All ranks call this.

    Args:
        splits: Of train, val and test. By default those of training, and for prediction none.
        checkpoint: The trained model to test or to predict with.
        whole_masks: Predict masks as bitmaps, and not as RLEs.
        tta: Test with augmentation.
        checking: Look at every image, download nothing, and leave the problems to the caller.
    """
    trained = on_main(lambda: read_checkpoint(checkpoint)) if checkpoint else None
    problems: Any = nullcontext([]) if checking else collecting(stop=True)
    with problems as warnings:
        settings = read_settings_for(config, flags, trained)
        with blaming(cfg := settings.cfg), DefaultScope.overwrite_default_scope(cfg.default_scope):
            draft = Draft(settings, flags, choose_task(cfg), device, checking, whole_masks, tta)
            resumed = checkpoint_to_resume(draft)
            plan_pipelines(settings, flags.image_size, trained)
            datasets = plan_data(draft, splits, trained or resumed)
            start = plan_start(draft, trained, resumed, "train" in datasets)
            start = plan_model(draft, start, datasets)
            precision = plan_machine(draft, list(datasets))
            if "train" in datasets:
                plan_schedule(draft, datasets)
            if tta:
                cfg.model = dict(cfg.tta_model, module=cfg.model)

    action, devices = "Training" if "train" in datasets else "Testing", get_world_size()
    title = f"{action} on {device} in {precision} ({devices} device{'s' * (devices > 1)})"
    rows = (f"  {name:14} {printable(line)}" for name, line in draft.lines.items())
    return RunPlan(
        task=draft.task,
        classes=tuple(cfg.metainfo.classes),
        datasets=MappingProxyType(datasets),
        start=start,
        device=device,
        precision=precision,
        work_dir=WorkDir(Path(cfg.work_dir)),
        summary=("\n".join([f"{title}: {draft.task.name}", *rows]), *draft.notes),
        warnings=tuple(warnings),
        _config=cfg,
    )
