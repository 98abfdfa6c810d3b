"""Give an IVR model its knowledge graph, and check the data of a region classifier."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config
from torch import Tensor

from mmvisreason.coco.annotations import read_coco
from mmvisreason.config.detection import ann_path
from mmvisreason.config.loading import type_name, walk
from mmvisreason.errors import InputError
from mmvisreason.knowledge import read_graph
from mmvisreason.models.ivr.class_graph import graph_tensors
from mmvisreason.models.ivr.classifier import MAX_REGIONS, TOO_MANY_REGIONS
from mmvisreason.problems import fault
from mmvisreason.weights import Checkpoint

_REASONING = re.compile(r"(^|\.)reasoning\.")
_GRAPH = re.compile(r"\bglobal_module\.graph\.(edges|weights|names|vectors)$")


def _graph_user(cfg: Config) -> Any:
    """Return the settings of the global module, if it has a semantic path."""
    modules = (node.get("global_module") for _, node in walk(cfg.model))
    return next((m for m in modules if isinstance(m, dict) and m.get("semantic", True)), None)


def _stored_graph(checkpoint: Checkpoint) -> dict[str, Tensor]:
    return {found[1]: value for k, value in checkpoint.state.items() if (found := _GRAPH.search(k))}


def _annotation_files(cfg: Config, split: str) -> list[Path]:
    nodes = (node for _, node in walk(cfg[f"{split}_dataloader"].dataset) if "ann_file" in node)
    return [ann_path(node) for node in nodes]


def _checked_graph(file: str, classes: Sequence[str]) -> dict[str, Tensor]:
    graph = read_graph(file)
    for label, (theirs, ours) in enumerate(zip([*graph.classes, None], [*classes, None])):  # noqa: B905
        if theirs != ours:
            raise InputError(
                f"Class {label} is {theirs!r} in {file}, but {ours!r} in this run. Build the graph "
                "for these classes with `mmvisreason prepare graph`, or set knowledge_graph=None."
            )
    return graph_tensors(graph)


def graph_from_checkpoint(cfg: Config, checkpoint: Checkpoint) -> list[str]:
    """Make room for the graph that ``checkpoint`` carries, so that no other file is needed."""
    module, stored = _graph_user(cfg), _stored_graph(checkpoint)
    if module is None:
        return []
    shapes = {key: list(value.shape) for key, value in stored.items()}
    module["graph"] = dict(shapes=shapes) if stored else None
    return [f"The knowledge graph is that of {checkpoint.source}."] if stored else []


def graph_for_training(cfg: Config, start: Checkpoint | None) -> list[str]:
    """Take the file ``knowledge_graph``, or the graph of ``start``, or build one from the data.

    What ``start`` has learned of reasoning holds for its own classes and graph. With others, it
    is taken out of that checkpoint.
    """
    module, classes = _graph_user(cfg), list(cfg.metainfo.classes)
    reasons = start is not None and any(map(_REASONING.search, start.state))
    if module is None and cfg.get("knowledge_graph"):
        raise InputError(f"{cfg.filename} has no semantic path. Set knowledge_graph=None.")
    file = module is not None and cfg.get(
        "knowledge_graph", (module.get("graph") or {}).get("file")
    )
    wanted = _checked_graph(str(Path(file).expanduser()), classes) if file else {}
    notes = []
    if start is not None and reasons:
        stored = _stored_graph(start)
        same_graph = all(key in stored and stored[key].equal(v) for key, v in wanted.items())
        same_graph &= bool(stored) == (module is not None)
        if same_graph and list(start.classes or classes) == classes:
            return graph_from_checkpoint(cfg, start)
        for key in list(filter(_REASONING.search, start.state)):
            del start.state[key]
        notes.append(
            f"{start.source} has other classes or another graph, if any: its reasoning is not used."
        )
    if module is None:
        return notes
    if file:
        module["graph"] = dict(file=str(Path(file).expanduser()))
        return [*notes, f"The knowledge graph is {file}."]
    files = list(map(str, _annotation_files(cfg, "train")))
    module["graph"] = dict(annotations=files, classes=classes)
    return [*notes, f"The knowledge graph is built from {', '.join(files)}."]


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
