"""Scenes in which two classes of white disc look alike, and only a coloured sign tells them apart.

`near` has two discs, each with its own sign. `far` has one disc, and its sign on the other side of
the picture. `graph` is `far` with 36 kinds of sign, of which a third never meet a disc in training
and are the only ones in validation: only the knowledge graph says what they call for.
"""

from itertools import product
from pathlib import Path

import numpy as np

from mmvisreason.datasets.scenes import Scene, write_split
from mmvisreason.knowledge import KnowledgeGraph
from mmvisreason.knowledge.graph import receiver_totals

DISCS = ["disc a", "disc b"]
SIZE = (64, 224)  # Height and width. Objects keep to a square at each end, 96 pixels apart.
_SIDE, _GAP = 16, 28  # Pixels: of an object, and from a disc to a near sign.
_COLOURS = [colour for colour in product((30, 240), repeat=3) if len(set(colour)) > 1]
_SIGNS = {"near": 2, "far": 2, "graph": len(_COLOURS) ** 2}


def _meanings(task: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the disc that each sign calls for, and whether training keeps that a secret."""
    rank = np.random.default_rng(0).permutation(_SIGNS[task])
    return rank % 2, (rank < _SIGNS[task] // 3) & (task == "graph")


def class_names(task: str) -> list[str]:
    """Return the discs, then the signs."""
    return [*DISCS, *(f"sign {kind}" for kind in range(_SIGNS[task]))]


def _scene(rng: np.random.Generator, task: str, training: bool) -> Scene:
    image = rng.normal(70, 8, (*SIZE, 3))
    y, x = np.mgrid[: SIZE[0], : SIZE[1]]
    objects = []

    def put(corner: np.ndarray, label: int) -> None:
        left, top = corner
        mask = (x >= left) & (x < left + _SIDE) & (y >= top) & (y < top + _SIDE)
        if label < len(DISCS):
            mask &= np.hypot(x + 0.5 - left - _SIDE / 2, y + 0.5 - top - _SIDE / 2) <= _SIDE / 2
            image[mask] = 240
        else:
            upper, lower = divmod(label - len(DISCS), len(_COLOURS))
            image[mask] = _COLOURS[lower]
            image[mask & (y < top + _SIDE // 2)] = _COLOURS[upper]
        objects.append((label, mask))

    calls_for, secret = _meanings(task)
    kinds = np.flatnonzero(secret) if secret.any() and not training else len(secret)
    ends, room = rng.permutation([[0, 0], [SIZE[1] - SIZE[0], 0]]), SIZE[0] - _SIDE
    if task == "near":
        for end in ends:
            kind, step = int(rng.choice(kinds)), rng.permutation([_SIDE + _GAP, 0])
            first = end + rng.integers(room - step + 1)
            disc, sign = rng.permutation([first, first + step])
            put(disc, int(calls_for[kind]))
            put(sign, len(DISCS) + kind)
    else:
        kind, (disc, sign) = int(rng.choice(kinds)), ends + rng.integers(room + 1, size=(2, 2))
        put(sign, len(DISCS) + kind)
        if not (training and secret[kind]):
            put(disc, int(calls_for[kind]))
    return image.clip(0, 255).astype(np.uint8), objects


def write_task(root: Path, task: str, seed: int, counts: tuple[int, int] = (1600, 400)) -> None:
    """Write so many training and validation scenes as a COCO-format folder."""
    rng = np.random.default_rng(seed)
    for split, count in zip(("train", "val"), counts, strict=True):
        scenes = (_scene(rng, task, split == "train") for _ in range(count))
        write_split(root, split, scenes, class_names(task))


def sign_graph(shuffle_seed: int | None = None) -> KnowledgeGraph:
    """Link each sign of `graph` and its disc, both ways; or, given a seed, another sign's disc."""
    discs = _meanings("graph")[0]
    if shuffle_seed is not None:
        discs = np.random.default_rng(shuffle_seed).permutation(discs)
    pairs = list(enumerate(discs.tolist(), len(DISCS)))
    edges = np.array([*((0, a, b) for a, b in pairs), *((1, b, a) for a, b in pairs)])
    classes, ones = class_names("graph"), np.ones(len(edges))
    weights = ones / receiver_totals(edges, ones, len(classes))
    return KnowledgeGraph(classes, ["calls for", "calls for (inverse)"], edges, weights)
