"""Edges that the training annotations give."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from mmvisreason.coco.annotations import CocoFile
from mmvisreason.coco.classes import labels_of
from mmvisreason.knowledge.facts import PART_OF, Meaning, Relation
from mmvisreason.knowledge.graph import Links

_MIN_IMAGES = 5  # Fewer meetings of two classes are taken for chance.
_COMPANIONS = 10  # Co-occurrence edges that a class receives.
_MIN_PARTS = 2  # One sighting of a part in a whole is often a slip.


def co_occurrence(files: Sequence[CocoFile], classes: Sequence[str]) -> Links:
    """Link each class to those that share its images most above chance.

    The strength is the pointwise mutual information. Counts would tie every class to ``wall``.
    """
    tables = []
    for file in files:
        labels = labels_of(file, classes)
        places = (file.image_of[labels >= 0], labels[labels >= 0])
        shape = (len(file.image_ids), len(classes))
        tables.append(sparse.csr_array((np.ones(len(places[0])), places), shape).sign())
    present = sparse.vstack(tables, "csr")
    together = (present.T @ present).tocoo()
    alone = together.diagonal()
    first, second, count = together.row, together.col, together.data
    gain = np.log(count * present.shape[0] / (alone[first] * alone[second]))
    keep = np.flatnonzero((first != second) & (count >= _MIN_IMAGES) & (gain > 0))
    keep = keep[np.lexsort((second[keep], -gain[keep], first[keep]))]
    rank = np.arange(len(keep)) - np.searchsorted(first[keep], first[keep])
    return {(int(first[i]), int(second[i])): float(gain[i]) for i in keep[rank < _COMPANIONS]}


def counted(relations: Iterable[Relation], classes: Sequence[str]) -> dict[str, Links]:
    """Add up the parts and predicates that the converters counted, by type."""
    label = {name: index for index, name in enumerate(classes)}
    counts: dict[str, Counter] = defaultdict(Counter)
    for item in relations:
        if item.subject in label and item.object in label:
            counts[item.predicate][label[item.subject], label[item.object]] += item.count
    return {
        kind: {pair: n for pair, n in pairs.items() if kind != PART_OF or n >= _MIN_PARTS}
        for kind, pairs in counts.items()
    }


def kinds(meanings: Sequence[Meaning]) -> Links:
    """Link each class to its nearest ancestor among the classes, by the data's own hypernyms."""
    labels = defaultdict(list)
    for label, meaning in enumerate(meanings):
        labels[meaning.wordnet_name].append(label)
    return {
        (label, ancestor): 1.0
        for label, meaning in enumerate(meanings)
        for ancestor in next((labels[name] for name in meaning.hypernyms if name in labels), [])
        if ancestor != label
    }
