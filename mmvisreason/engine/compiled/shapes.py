"""Choose the few fixed shapes of a compiled run, from a sample of its batches."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np
import torch

from mmvisreason.engine.loaders import SeededBatches, loader_like
from mmvisreason.launch.group import from_all
from mmvisreason.launch.signals import shielded_batches

MAX_CANVASES = 8
_SAMPLED_BATCHES = 512  # By all ranks together.
_UNCOVERED = 3  # What a batch without a canvas costs, in multiples of its pixels: it runs eagerly.
_LEAST_GAIN = 0.005  # Of the pixels, for which one more canvas is worth its minutes of compiling.

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Shapes:
    """What the compiled step has room for.

    Attributes:
        canvases: Heights and widths of batches.
        objects: In an image.
        blocks: Of the rectangles of a batch's masks.
        padding: The pixels that the canvases add to the sampled batches, as a share of theirs.
    """

    canvases: list[Shape]
    objects: int
    blocks: int
    padding: float


def choose_canvases(counts: Mapping[Shape, int]) -> list[Shape]:
    """Pick the canvases that pad least, given how many batches have each height and width."""
    shapes, weights = np.array(list(counts)), np.array(list(counts.values()))
    options = np.array(list(product(*map(np.unique, shapes.T))))
    uncovered = _UNCOVERED * shapes.prod(1)
    holds = (options[:, None] >= shapes).all(2)
    costs = np.where(holds, np.minimum(options.prod(1)[:, None], uncovered), uncovered)

    def best_beside(others: list[int]) -> tuple[int, float]:
        totals = np.minimum(costs, np.vstack([uncovered, costs[others]]).min(0)) @ weights
        return int(totals.argmin()), totals.min()

    chosen: list[int] = []
    cost = np.inf
    while len(chosen) < MAX_CANVASES:
        more = [*chosen, best_beside(chosen)[0]]
        for at in [*range(len(more))] * 2:  # The earlier ones may now be better placed.
            more[at], lower = best_beside(more[:at] + more[at + 1 :])
        if lower > cost * (1 - _LEAST_GAIN):
            break
        chosen, cost = more, lower
    return sorted(tuple(options[at].tolist()) for at in chosen)


def _room(most: int) -> int:
    """Leave some room above the largest count that a sample showed."""
    return max(16, 2 ** (most * 9 // 8).bit_length())


def survey(network: Any, loader: Any, ranks: int) -> tuple[Shapes, list[Any]]:
    """Load the first epoch's first batches. Return the shapes, and a full batch of each size.

    All ranks call this, and get the same shapes, also when they resume.
    """
    own = loader.batch_sampler
    places = list(islice(SeededBatches(own.batches, own.seed), -(-_SAMPLED_BATCHES // ranks)))
    size = max(len(indices) for _, indices in places)
    shapes: Counter[Shape] = Counter()
    examples: dict[Shape, Any] = {}
    objects = blocks = 0
    for batch in shielded_batches(loader_like(loader, loader.dataset, places, persistent=False)):
        if len(batch["inputs"]) == size:
            shape = network.data_preprocessor.padded_shape(batch["inputs"], training=True)
            truth = network.truth(batch["data_samples"], torch.device("cpu"))
            shapes[shape] += 1
            objects = max(
                objects, truth.boxes.shape[1], 0 if truth.crowds is None else truth.crowds.shape[1]
            )
            blocks = max(blocks, len(truth.masks.edges) if truth.masks else 0)
            examples.setdefault(shape, batch)
    seen: list[Any] = from_all((shapes, objects, blocks))
    shapes = sum((own[0] for own in seen), Counter())
    canvases = choose_canvases(dict(sorted(shapes.items())))
    pixels = np.zeros(2)
    for shape, count in shapes.items():
        holding = [np.prod(canvas) for canvas in canvases if np.greater_equal(canvas, shape).all()]
        pixels += count * np.array([np.prod(shape), min(holding, default=np.prod(shape))])
    objects, blocks = (_room(max(own[at] for own in seen)) for at in (1, 2))
    return Shapes(canvases, objects, 2 * blocks, pixels[1] / pixels[0] - 1), list(examples.values())
