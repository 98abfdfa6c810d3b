"""The knowledge graph as a part of the model, so that every checkpoint carries it."""

import logging
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from mmengine.logging import print_log
from torch import Tensor, nn

from mmvisreason.datasets.layouts import read_annotations
from mmvisreason.errors import InputError
from mmvisreason.knowledge import KnowledgeGraph, build_graph, read_graph
from mmvisreason.ops.sparse_product import SparseMatrix

GRAPH_BUFFERS = dict(
    edges=torch.int64, weights=torch.float32, names=torch.uint8, vectors=torch.float32
)


def graph_tensors(graph: KnowledgeGraph) -> dict[str, Tensor]:
    """Return the buffers that hold `graph`. Type names are rows of UTF-8, filled up with zeros."""
    names = np.array([name.encode() for name in graph.edge_types], bytes)
    vectors = np.zeros((len(graph.classes), 0)) if graph.vectors is None else graph.vectors
    arrays = graph.edges, graph.weights, names[:, None].view(np.uint8), vectors
    return {
        k: torch.tensor(a, dtype=t) for (k, t), a in zip(GRAPH_BUFFERS.items(), arrays, strict=True)
    }


def load_graph(
    count: int,
    file: str | None = None,
    annotations: Sequence[str] = (),
    layouts: Sequence[str | None] = (),
    classes: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> dict[str, Tensor]:
    """Return the buffers of a graph of `count` classes.

    They come from a `file`, or from the `annotations` of these `classes`, in their `layouts`, or
    are blanks of these `shapes` for a checkpoint to fill.
    """
    if shapes:
        return {key: torch.zeros(*shapes[key], dtype=dtype) for key, dtype in GRAPH_BUFFERS.items()}
    files = [read_annotations(*source) for source in zip_longest(annotations, layouts)]
    graph = read_graph(file) if file else build_graph(files, classes)
    if len(graph.classes) != count:
        raise InputError(
            f"{file or annotations[0]} has {len(graph.classes)} classes, and the model {count}. "
            "Build the graph from this model's training data, with `mmvisreason prepare graph`."
        )
    if graph.edge_types:
        print_log(f"Knowledge graph: {len(graph.edges)} edges, of {graph.edge_types}.", "current")
    else:
        remark = "The knowledge graph has no edge, so there is no semantic path."
        print_log(f"{remark} `mmvisreason prepare graph` can add some.", "current", logging.WARNING)
    return graph_tensors(graph)


class ClassGraph(nn.Module):
    """T types of edges between C classes, and a vector for each class.

    Attributes:
        edges: (E, 3) type, receiver and sender.
        weights: (E,).
        vectors: (C, V) from the graph, or (C, 0) if it has none and `learned` stands in.
    """

    edges: Tensor
    weights: Tensor
    names: Tensor
    vectors: Tensor

    def __init__(self, tensors: Mapping[str, Tensor], learned_width: int) -> None:
        super().__init__()
        for key, value in tensors.items():
            self.register_buffer(key, value)
        self.types, (self.classes, width) = len(self.names), self.vectors.shape
        self.learned: Any = None
        if not width:
            self.learned = nn.Parameter(
                torch.randn(self.classes, learned_width) / learned_width**0.5
            )

    @property
    def class_vectors(self) -> Tensor:
        """(C, V), of about unit length."""
        return self.vectors if self.learned is None else self.learned

    @property
    def edge_types(self) -> list[str]:
        """The names of the types."""
        return [bytes(row).rstrip(b"\0").decode() for row in self.names.tolist()]

    def matrix(self, to: int, source: int) -> SparseMatrix:
        """Return the edges as a (C × T, C) matrix, from one column of `edges` to another."""
        edges = self.edges.int()
        bags = edges[:, to] * self.types + edges[:, 0]
        return SparseMatrix.of(bags, edges[:, source], self.weights, self.classes * self.types)


def receive(to_receivers: SparseMatrix, values: Tensor) -> Tensor:
    """Map (B, C, D) values to the (B, C, T, D) sums that each class receives by each type."""
    images, classes, width = values.shape
    sums = to_receivers.times(values.transpose(0, 1).flatten(1))
    return sums.view(classes, -1, images, width).permute(2, 0, 1, 3)


def reach(to_senders: SparseMatrix, shares: Tensor) -> Tensor:
    """Map (B, N, C) shares in the classes to the (B, N, T, C) shares in their senders."""
    sums = to_senders.times(shares.flatten(0, 1).T)
    return sums.view(shares.shape[2], -1, *shares.shape[:2]).permute(2, 3, 1, 0).contiguous()
