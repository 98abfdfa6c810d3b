"""Fit the model's config to the classes, the backbone and what its parts need."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from mmengine import Config
from mmengine.registry import MODELS

from mmvisreason.config.loading import Settings
from mmvisreason.config.nodes import class_of, datasets_of, lookup, walk
from mmvisreason.errors import InputError
from mmvisreason.models.backbones.base import Backbone
from mmvisreason.models.declarations import Supplies
from mmvisreason.plan.draft import Draft
from mmvisreason.plan.start import Start
from mmvisreason.problems import fault
from mmvisreason.tasks import Task

_PROBE = (1, 3, 64, 64)


def _set_class_count(cfg: Config, count: int) -> list[str]:
    """Give every head ``count`` classes."""
    changed = []
    for path, node in walk(cfg.model, "model"):
        if count and node.get("num_classes", count) != count:
            changed.append(f"{path} (from {node['num_classes']})")
            node["num_classes"] = count
    return [f"num_classes is {count}, as the classes are: {', '.join(changed)}"] if changed else []


def _backbone_widths(settings: Any) -> list[int] | None:
    """Ask the backbone. A stock one declares nothing, and is tried on a small image."""
    with torch.device("meta" if issubclass(class_of(settings), Backbone) else "cpu"):
        backbone = MODELS.build(settings)
    if hasattr(backbone, "warm_start"):  # It has looked into its file. A resumed run cannot.
        settings["warm_start"] = backbone.warm_start
    if hasattr(backbone, "widths"):
        return list(backbone.widths)
    with suppress(Exception), torch.no_grad():  # It may need a GPU, or one size of image.
        backbone.eval()
        return [level.shape[1] for level in backbone(torch.zeros(_PROBE))]
    return None


def _fit_widths(settings: Settings, task: Task) -> None:
    """Let each width follow a backbone or neck that was changed since. Refuse other misfits."""
    cfg, misfits = settings.cfg, []
    with torch.random.fork_rng(devices=[]):
        widths = cfg.model.get("backbone") and _backbone_widths(cfg.model.backbone)
    for key, given in task.input_widths(cfg, widths).items() if widths else ():
        stated = lookup(cfg, key)
        if stated and given and (list(stated) if isinstance(stated, tuple) else stated) != given:
            if settings.rank(key) < max(map(settings.rank, ("model.backbone", "model.neck"))):
                cfg.merge_from_dict({key: given})
            else:
                misfits.append(f"{key} is {stated}, but it is given {given}")
    if misfits:
        fault(cfg.filename, "the model's widths do not fit", "State the widths given", misfits)


def plan_model(draft: Draft, start: Start, datasets: Collection[str]) -> Start:
    """Do all that. A need may take tensors out of the checkpoint, so return the ``start`` anew."""
    cfg, classes = draft.cfg, draft.cfg.metainfo.classes
    draft.notes.extend(_set_class_count(cfg, len(classes)))
    writer = draft.settings.writer("model")
    if datasets or (writer.before and not writer.shipped):  # Or prediction would wait for nothing.
        _fit_widths(draft.settings, draft.task)
    is_new = "train" in datasets and start.kind != "resume"
    training_sets = list(datasets_of(cfg, "train").values()) if is_new else []
    supplies = Supplies(cfg, classes, training_sets, start.checkpoint, draft.notes)
    parts = [(class_of(part), part) for part in (cfg.model, *cfg.model.values())]
    needs = [(kind.needs, part) for kind, part in parts if hasattr(kind, "needs")]
    if is_new and cfg.get("knowledge_graph") and not needs:
        raise InputError(f"{cfg.filename} has no semantic path. Set knowledge_graph=None.")
    for need, part in needs:
        need(part, supplies)
    return replace(start, checkpoint=supplies.checkpoint)
