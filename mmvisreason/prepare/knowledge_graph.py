"""Build a knowledge graph, and store it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmvisreason.coco.annotations import read_coco
from mmvisreason.coco.classes import check_classes
from mmvisreason.errors import InputError
from mmvisreason.knowledge import build_graph, read_graph, write_graph
from mmvisreason.prepare.lists import distinct, read_lines
from mmvisreason.text import format_table


def prepare_graph(
    annotations: Sequence[Path], out: Path, classes: Path | None = None, **sources: Path | None
) -> list[str]:
    """Do what ``mmvisreason prepare graph`` does, and return the lines that it prints."""
    if out.exists():
        try:
            read_graph(out)
        except InputError as error:
            raise InputError(
                f"{out} would be replaced, and it is no graph. Move it, or pass another `--out`."
            ) from error
    names = distinct(read_lines(classes)) if classes else read_coco(annotations[0]).names
    for path in annotations:
        check_classes(read_coco(path), names, training=True, subset=bool(classes))
    graph = build_graph(annotations, names, **sources)
    write_graph(out, graph)
    receivers = [graph.edges[graph.edges[:, 0] == at, 1] for at in range(len(graph.edge_types))]
    rows = [
        [kind, len(own), len(np.unique(own))]
        for kind, own in zip(graph.edge_types, receivers, strict=True)
    ]
    vectors = "learned" if graph.vectors is None else f"{graph.vectors.shape[1]}-wide"
    return [
        f"{out}: {len(names)} classes with {vectors} vectors, and {len(graph.edges)} edges",
        *([format_table(["type", "edges", "receivers"], rows)] if rows else []),
    ]
