"""The graph, and its JSON file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from mmvisreason.coco.records import read_records
from mmvisreason.errors import InputError
from mmvisreason.files import replacing

FORMAT = 1
_TOLERANCE = 1e-3

Links = dict[tuple[int, int], float]
"""The strength of each (receiver, sender) pair of labels, on any scale."""


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    """Edges between C classes. An edge reads "receiver, type, sender": wheel is-part-of car.

    Attributes:
        classes: The names, by label.
        edge_types: The names of the types. There may be none.
        edges: (E, 3) int64 rows of type, receiver and sender.
        weights: (E,) float32. Those of one type and receiver sum to 1.
        vectors: (C, V) float32 rows of unit length, or None if the model is to learn them.
    """

    classes: list[str]
    edge_types: list[str]
    edges: np.ndarray
    weights: np.ndarray
    vectors: np.ndarray | None = None


def receiver_totals(edges: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """Return for each edge the sum of the weights that share its type and receiver, (E,)."""
    rows = edges[:, 0] * classes + edges[:, 1]
    return np.bincount(rows, weights)[rows]


_Index = Annotated[int, Meta(ge=0, lt=2**31)]


class _Header(Struct):
    knowledge_graph_format: int


class _Stored(_Header):
    classes: Annotated[list[str], Meta(min_length=1)]
    edge_types: list[str]
    edges: list[tuple[_Index, _Index, _Index]]
    weights: list[Annotated[float, Meta(ge=0, le=1)]]
    vectors: list[list[float]] | None


def write_graph(path: str | Path, graph: KnowledgeGraph) -> None:
    """Write ``graph`` as JSON."""
    vectors = None if graph.vectors is None else graph.vectors.tolist()
    edges, weights = graph.edges.tolist(), graph.weights.tolist()
    stored = _Stored(FORMAT, graph.classes, graph.edge_types, edges, weights, vectors)
    with replacing(Path(path)) as file:
        file.write(msgspec.json.encode(stored) + b"\n")


def read_graph(path: str | Path) -> KnowledgeGraph:
    """Read and check a file that ``write_graph`` wrote."""
    path, description = Path(path), "a graph from `mmvisreason prepare graph`"
    version = read_records(path, _Header, description).knowledge_graph_format
    if version != FORMAT:
        raise InputError(
            f"{path} has graph format {version}, and this version reads {FORMAT}. "
            "Upgrade mmvisreason, or build the graph again."
        )
    stored = read_records(path, _Stored, description)

    def require(holds: object, problem: str) -> None:
        if not holds:
            raise InputError(f"{path}: {problem}. Build it again with `mmvisreason prepare graph`.")

    count = len(stored.classes)
    edges = np.array(stored.edges, np.int64).reshape(-1, 3)
    weights = np.array(stored.weights, np.float32)
    require(len(set(stored.classes)) == count, "`classes` repeats a name")
    require(len(set(stored.edge_types)) == len(stored.edge_types), "`edge_types` repeats a name")
    require(len(edges) == len(weights), "`edges` and `weights` differ in length")
    require(len(set(stored.edges)) == len(edges), "`edges` repeats an edge")
    outside = np.flatnonzero((edges >= (len(stored.edge_types), count, count)).any(1))
    require(not len(outside), f"edges{outside[:1]} has a type or class that is not listed")
    uneven = np.flatnonzero(abs(receiver_totals(edges, weights, count) - 1) > _TOLERANCE)
    require(not len(uneven), f"the weights of the receiver of edges{uneven[:1]} do not sum to 1")
    vectors = None
    if stored.vectors is not None:
        widths = {len(row) for row in stored.vectors}
        require(len(stored.vectors) == count and len(widths) == 1, "`vectors` is not one a class")
        vectors = np.array(stored.vectors, np.float32)
        lengths = np.linalg.norm(vectors, axis=1)
        require((abs(lengths - 1) <= _TOLERANCE).all(), "`vectors` has a row not of unit length")
    return KnowledgeGraph(stored.classes, stored.edge_types, edges, weights, vectors)
