"""What IVR needs from a run: a knowledge graph, from a checkpoint, a file or the training data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from mmvisreason.errors import InputError
from mmvisreason.knowledge import read_graph
from mmvisreason.models.declarations import Supplies
from mmvisreason.models.ivr.class_graph import GRAPH_BUFFERS, graph_tensors
from mmvisreason.weights import Checkpoint


def _stored_graph(checkpoint: Checkpoint) -> dict[str, Tensor]:
    parts = ((key.partition("global_module.graph.")[2], v) for key, v in checkpoint.state.items())
    return {name: value for name, value in parts if name in GRAPH_BUFFERS}


def _checked_graph(file: str, classes: Sequence[str]) -> dict[str, Tensor]:
    graph = read_graph(file)
    for label, (theirs, ours) in enumerate(zip([*graph.classes, None], [*classes, None])):  # noqa: B905
        if theirs != ours:
            raise InputError(
                f"Class {label} is {theirs!r} in {file}, but {ours!r} in this run. Build the graph "
                "for these classes with `mmvisreason prepare graph`, or set knowledge_graph=None."
            )
    return graph_tensors(graph)


def _take_stored(module: Any, checkpoint: Checkpoint, notes: list[str]) -> None:
    """Make room for the graph that ``checkpoint`` carries, so that no other file is needed."""
    shapes = {key: list(value.shape) for key, value in _stored_graph(checkpoint).items()}
    module["graph"] = dict(shapes=shapes) if shapes else None
    notes += [f"The knowledge graph is that of {checkpoint.source}."] if shapes else []


def choose_graph(settings: Any, supplies: Supplies) -> None:
    """Take the file ``knowledge_graph``, or the checkpoint's graph, or build one from the data.

    What a checkpoint has learned of reasoning holds for its own classes and graph. With others, it
    is left out.
    """
    module: Any = (settings.get("reasoning") or {}).get("global_module")
    semantic = isinstance(module, dict) and module.get("semantic", True)
    start, classes, notes = supplies.checkpoint, supplies.classes, supplies.notes
    if not supplies.datasets:
        if semantic and start:
            _take_stored(module, start, notes)
        return

    stated = (module.get("graph") or {}).get("file") if semantic else None
    file = supplies.config.get("knowledge_graph", stated)
    if file and not semantic:
        raise InputError("The model has no semantic path. Set knowledge_graph=None.")
    file = file and str(Path(file).expanduser())
    wanted = _checked_graph(file, classes) if file else {}
    plain = (
        {k: v for k, v in start.state.items() if "reasoning" not in k.split(".")} if start else {}
    )
    if start and len(plain) < len(start.state):
        stored = _stored_graph(start)
        same_graph = all(key in stored and stored[key].equal(v) for key, v in wanted.items())
        if same_graph and bool(stored) == bool(semantic) and (start.classes or classes) == classes:
            if semantic:
                _take_stored(module, start, notes)
            return
        supplies.checkpoint = replace(start, state=plain)
        notes.append(
            f"{start.source} has other classes or another graph, if any: its reasoning is not used."
        )
    if file:
        module["graph"] = dict(file=file)
        notes.append(f"The knowledge graph is {file}.")
    elif semantic:
        files = [
            str(Path(own.get("data_root") or "", own["ann_file"])) for own in supplies.datasets
        ]
        layouts = [own.get("layout") for own in supplies.datasets]
        module["graph"] = dict(annotations=files, layouts=layouts, classes=classes)
        notes.append(f"The knowledge graph is built from {', '.join(files)}.")
