"""Scenes in which two classes of white disc look alike, and only coloured signs tell them apart.

`near` has two discs, each with its own sign. `far` has one disc, and its sign on the other side of
the picture. In `graph`, a disc's class says whether the two signs beside it are related. Validation
shows other related pairs than training, so only the knowledge graph knows them.
"""

from itertools import product
from pathlib import Path

import numpy as np

from mmvisreason.datasets.scenes import Scene, write_split
from mmvisreason.knowledge import KnowledgeGraph

DISCS = ["disc a", "disc b"]
SIZE = (64, 224)  # Height and width. The squares at its ends are 96 pixels apart.
_SIDE, _GAP = 16, 28  # Pixels: of an object, and from a disc to a near sign.
_COLOURS = [colour for colour in product((30, 240), repeat=3) if len(set(colour)) > 1]
_SIGNS = {"near": 2, "far": 2, "graph": len(_COLOURS) ** 2}


def _related(seed: int = 0) -> np.ndarray:
    """Return 36 pairs of signs, which form a ring. Every third pair is for validation."""
    ring = np.random.default_rng(seed).permutation(_SIGNS["graph"])
    return np.stack([ring, np.roll(ring, 1)], axis=1)


def _two_signs(rng: np.random.Generator, related: bool, training: bool) -> list[int]:
    """Draw a pair. Each sign is as common in related pairs as in others."""
    pairs = _related()
    own = pairs[(np.arange(len(pairs)) % 3 > 0) == training]
    while True:
        first, second = rng.choice(own.ravel(), 2).tolist()
        if first != second and related == ({first, second} in map(set, pairs.tolist())):
            return [first, second]


def class_names(task: str) -> list[str]:
    """Return the discs, then the signs."""
    return [*DISCS, *(f"sign {kind}" for kind in range(_SIGNS[task]))]


def _scene(rng: np.random.Generator, task: str, training: bool) -> Scene:
    image = rng.normal(70, 8, (*SIZE, 3))
    y, x = np.mgrid[: SIZE[0], : SIZE[1]]
    objects = []

    def put(corner: np.ndarray | list, label: int) -> None:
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

    ends, room = rng.permutation([[0, 0], [SIZE[1] - SIZE[0], 0]]), SIZE[0] - _SIDE
    if task == "near":
        for end in ends:
            label, step = int(rng.integers(2)), rng.permutation([_SIDE + _GAP, 0])
            first = end + rng.integers(room - step + 1)
            disc, sign = rng.permutation([first, first + step])
            put(disc, label)
            put(sign, len(DISCS) + label)
    elif task == "far":
        label, (disc, sign) = int(rng.integers(2)), ends + rng.integers(room + 1, size=(2, 2))
        put(disc, label)
        put(sign, len(DISCS) + label)
    else:
        label, middle = int(rng.integers(2)), rng.integers(SIZE[0], SIZE[1] - SIZE[0])
        put([middle, rng.integers(room + 1)], label)
        for side, kind in zip((-1, 1), _two_signs(rng, bool(label), training), strict=True):
            put([middle + side * (_SIDE + _GAP), rng.integers(room + 1)], len(DISCS) + kind)
    return image.clip(0, 255).astype(np.uint8), objects


def write_task(root: Path, task: str, seed: int, counts: tuple[int, int] = (1600, 400)) -> None:
    """Write so many training and validation scenes as a COCO-format folder."""
    rng = np.random.default_rng(seed)
    for split, count in zip(("train", "val"), counts, strict=True):
        scenes = (_scene(rng, task, split == "train") for _ in range(count))
        write_split(root, split, scenes, class_names(task))


def sign_graph(true: bool) -> KnowledgeGraph:
    """Return the related signs of `graph`, or the same ring with its signs shuffled."""
    pairs = _related(0 if true else 1) + len(DISCS)
    edges = np.pad(np.concatenate([pairs, pairs[:, ::-1]]), [(0, 0), (1, 0)])
    return KnowledgeGraph(class_names("graph"), ["related"], edges, np.full(len(edges), 0.5))
