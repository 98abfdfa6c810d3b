"""Gather the edges of every source into one graph."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mmvisreason.coco.annotations import CocoFile, read_coco
from mmvisreason.knowledge.annotated import co_occurrence, counted, kinds
from mmvisreason.knowledge.facts import KIND_OF, Meaning, read_facts
from mmvisreason.knowledge.graph import KnowledgeGraph, Links, receiver_totals
from mmvisreason.knowledge.names import mirrored_labels, plural_pairs
from mmvisreason.knowledge.own_edges import own_links
from mmvisreason.knowledge.vectors import class_vectors, similarity
from mmvisreason.knowledge.wordnet import wordnet_links

_WITHOUT_INVERSE = {"co-occurrence", "horizontal-symmetry", "similarity"}


def _assemble(
    classes: list[str], sources: Sequence[Mapping[str, Links]], vectors: np.ndarray | None
) -> KnowledgeGraph:
    """Add up the sources, give each directed type its inverse, and only then normalise."""
    links: dict[str, Counter] = defaultdict(Counter)
    for source in sources:
        for kind, pairs in source.items():
            links[kind].update(pairs)
            if kind not in _WITHOUT_INVERSE:
                links[f"{kind} (inverse)"].update({(b, a): n for (a, b), n in pairs.items()})
    types = sorted(kind for kind in links if links[kind])
    rows = [(index, *pair) for index, kind in enumerate(types) for pair in links[kind]]
    edges = np.array(rows, np.int64).reshape(-1, 3)
    strengths = np.array([n for kind in types for n in links[kind].values()], np.float64)
    weights = (strengths / receiver_totals(edges, strengths, len(classes))).astype(np.float32)
    order = np.lexsort(edges.T[::-1])
    return KnowledgeGraph(classes, types, edges[order], weights[order], vectors)


def build_graph(
    annotations: Sequence[str | Path | CocoFile],
    classes: Sequence[str] | None = None,
    *,
    wordnet: str | Path | None = None,
    vectors: str | Path | None = None,
    edges: str | Path | None = None,
) -> KnowledgeGraph:
    """Build the graph of ``classes``, by default the first file's. Equal inputs give equal graphs.

    Args:
        annotations: COCO-format files of training images.
        wordnet: A folder with WordNet's ``index.noun`` and ``data.noun``.
        vectors: Word vectors in the text format of fastText or GloVe.
        edges: A CSV file with the columns subject, relation, object and, if wanted, weight.
    """
    files = [file if isinstance(file, CocoFile) else read_coco(file) for file in annotations]
    facts = list(map(read_facts, files))
    names = list(classes or files[0].names)
    stated = {meaning.name: meaning for fact in reversed(facts) for meaning in fact.categories}
    meanings = [stated.get(name, Meaning(name)) for name in names]
    mirrors = enumerate(mirrored_labels(names))
    sources = [
        counted((item for fact in facts for item in fact.class_relations), names),
        {
            "co-occurrence": co_occurrence(files, names),
            "horizontal-symmetry": {(own, other): 1.0 for own, other in mirrors if own != other},
            "plural-form": dict.fromkeys(plural_pairs(names), 1.0),
            KIND_OF: kinds(meanings),
        },
    ]
    if edges:
        sources.append(own_links(Path(edges), names, set(map(str, stated))))
    if wordnet:
        sources.append(wordnet_links(Path(wordnet), meanings))
    table = None
    if vectors:
        table, known = class_vectors(Path(vectors), names)
        sources.append({"similarity": similarity(table, known, names)})
    return _assemble(names, sources, table)
