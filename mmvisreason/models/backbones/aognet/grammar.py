"""The AND-OR grammar over a sentence of N words, and the graph that it generates. No torch here.

A terminal reads a span of words, an AND node joins two adjacent spans, and an OR node sums the
alternatives for one span. A grammar is a rule in ``SPLITS``: add a row to define another.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from typing import Literal

Kind = Literal["terminal", "and", "or"]

# For a span of some width, the widths of the left parts that it splits into, in creation order.
SPLITS: dict[str, Callable[[int], Iterable[int]]] = {
    "full": lambda width: range(1, width),
    "left": lambda width: range(1, width // 2 + 1),
    "right": lambda width: range(width - 1, (width - 1) // 2, -1),
}
# The AND nodes whose children the authors' code, and so their weights, take right before left.
_SWAPPED = {(4, "left"): 10, (4, "right"): 14}


@dataclass
class Node:
    """A node over the words ``start`` to ``stop - 1``. Other nodes are named by their ids.

    Attributes:
        id: The place in a breadth-first walk from the root. It appears in checkpoint keys.
        split: An AND node's first word of the right part.
        children: For an AND node, in the order of concatenation.
        lateral: The node of the same kind and width whose output is added to this one's input.
        paths: The number of paths from the root, lateral edges aside.
    """

    id: int
    kind: Kind
    start: int
    stop: int
    split: int = 0
    children: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    lateral: int | None = None
    paths: int = 1

    @property
    def width(self) -> int:
        """The number of words."""
        return self.stop - self.start

    @property
    def sources(self) -> list[int]:
        """The nodes whose outputs this one reads."""
        return self.children if self.lateral is None else [*self.children, self.lateral]


@dataclass
class Graph:
    """The nodes by id. Node 0 is the root."""

    nodes: list[Node]

    def schedule(self) -> list[Node]:
        """Order the nodes so that each follows its sources, and as closely as it can."""
        order: dict[int, Node] = {}

        def visit(node: Node) -> None:
            if node.id not in order:
                for source in reversed(node.sources):
                    visit(self.nodes[source])
                order[node.id] = node

        visit(self.nodes[0])
        return list(order.values())

    def channels(self, node: Node, total: int) -> range:
        """Return the node's share of ``total`` channels. The first words take the remainder."""
        words = self.nodes[0].width
        sizes = (total // words + (word < total % words) for word in range(words))
        edges = [0, *accumulate(sizes)]
        return range(edges[node.start], edges[node.stop])

    def shares(self, node: Node) -> list[Fraction]:
        """Return the part of each child's paths that pass through ``node``."""
        return [Fraction(node.paths, self.nodes[child].paths) for child in node.children]

    def lateral_is_residual(self, node: Node) -> bool:
        """Tell whether the lateral source joins the shortcut: not if a parent reads both anyway."""
        if node.lateral is None:
            return False
        return set(node.parents).isdisjoint(self.nodes[node.lateral].parents)


def _expand(words: int, splits: Callable[[int], Iterable[int]], word_or_nodes: bool) -> list[Node]:
    def children(node: Node) -> Iterator[tuple[Kind, int, int, int]]:
        if node.kind == "or":
            yield "terminal", node.start, node.stop, 0
            for left in splits(node.width):
                yield "and", node.start, node.stop, node.start + left
        elif node.kind == "and":
            for start, stop in pairwise((node.start, node.split, node.stop)):
                yield "or" if word_or_nodes or stop - start > 1 else "terminal", start, stop, 0

    root = Node(0, "or", 0, words)
    known, waiting = {("or", 0, words, 0): root}, deque([root])
    while waiting:
        parent = waiting.popleft()
        for key in children(parent):
            if key not in known:
                known[key] = Node(len(known), *key)
                waiting.append(known[key])
            parent.children.append(known[key].id)
            known[key].parents.append(parent.id)
    return list(known.values())


def _chain(nodes: list[Node], kind: Kind) -> None:
    """Link the nodes of each width in a row. The direction turns above a width with one node."""
    narrower: list[Node] = []
    for width in sorted({node.width for node in nodes if node.kind == kind}):
        row = [node for node in nodes if node.kind == kind and node.width == width]
        backwards = (kind == "and") != (len(narrower) == 1)
        row.sort(key=lambda node: (node.split, node.start), reverse=backwards)
        for source, target in pairwise(row):
            target.lateral = source.id
        narrower = row


def build_graph(
    words: int,
    splits: str = "full",
    *,
    word_or_nodes: bool = True,
    lateral: bool = True,
    authors_order: bool = False,
) -> Graph:
    """Generate the graph of a grammar.

    Args:
        splits: A key of ``SPLITS``. ``'left'`` and ``'right'`` prune mirror-image splits.
        word_or_nodes: Single words have OR nodes too. Version 1 has none.
        lateral: Add the lateral edges of the CVPR 2019 version.
        authors_order: Concatenate as the published weights need. Otherwise left comes first.
    """
    nodes = _expand(words, SPLITS[splits], word_or_nodes)
    for index in TopologicalSorter({node.id: node.parents for node in nodes}).static_order():
        nodes[index].paths = sum(nodes[parent].paths for parent in nodes[index].parents) or 1
    if lateral:
        _chain(nodes, "or")
        _chain(nodes, "and")
    if authors_order and word_or_nodes and (words, splits) in _SWAPPED:
        nodes[_SWAPPED[words, splits]].children.reverse()
    return Graph(nodes)
