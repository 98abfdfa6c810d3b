"""Give an IVR model its knowledge graph, and check the data of a region classifier."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmengine import Config

from mmvisreason.coco.annotations import read_coco
from mmvisreason.config.detection import ann_path
from mmvisreason.config.loading import type_name, walk
from mmvisreason.errors import InputError
from mmvisreason.models.declarations import Supplies
from mmvisreason.models.ivr.graph_choice import choose_graph
from mmvisreason.models.ivr.region_classifier import MAX_REGIONS, TOO_MANY_REGIONS
from mmvisreason.problems import fault
from mmvisreason.weights import Checkpoint


def _annotation_files(cfg: Config, split: str) -> list[Path]:
    nodes = (node for _, node in walk(cfg[f"{split}_dataloader"].dataset) if "ann_file" in node)
    return [ann_path(node) for node in nodes]


def _supply(cfg: Config, datasets: list, checkpoint: Checkpoint | None) -> list[str]:
    classes = list(cfg.metainfo.classes) if datasets else []
    supplies = Supplies(cfg, classes, datasets, checkpoint)
    users = [node for _, node in walk(cfg.model) if "reasoning" in node]
    for node in users or [{}]:
        choose_graph(node, supplies)
    if checkpoint and supplies.checkpoint:
        checkpoint.state = supplies.checkpoint.state
    return supplies.notes


def graph_from_checkpoint(cfg: Config, checkpoint: Checkpoint) -> list[str]:
    """Make room for the graph that ``checkpoint`` carries."""
    return _supply(cfg, [], checkpoint)


def graph_for_training(cfg: Config, start: Checkpoint | None) -> list[str]:
    """Choose the graph of a new run."""
    nodes = (node for _, node in walk(cfg.train_dataloader.dataset))
    return _supply(cfg, [node for node in nodes if "pipeline" in node], start)


def check_regions(cfg: Config, splits: Sequence[str]) -> None:
    """Demand that a region classifier's boxes are resized with their image, and not too many."""
    for split in splits if type_name(cfg.model) == "RegionClassifier" else ():
        steps = [type_name(node) for _, node in walk(cfg[f"{split}_dataloader"].dataset)]
        loads = [
            at for at, name in enumerate(steps) if name in ("LoadAnnotations", "LoadInstances")
        ]
        if not loads or any("Resize" in name for name in steps[: loads[0]]):
            raise InputError(
                f"{split}_dataloader.dataset.pipeline must load the boxes before it resizes, "
                "since they are a region classifier's input. Make LoadAnnotations its second step."
            )
        for file in map(read_coco, _annotation_files(cfg, split)):
            counts = np.bincount(file.image_of, minlength=1)
            crowded = [file.file_names[at] for at in np.flatnonzero(counts > MAX_REGIONS)]
            if crowded:
                fault(file.path, *TOO_MANY_REGIONS, crowded)
