"""What a picture of the reasoning needs, image by image and on the CPU."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mmvisreason.models.ivr.reasoning import Predictions, Reasoning
from mmvisreason.models.ivr.regions import Regions
from mmvisreason.models.rcnn.detections import to_original

_MAX_RELATIONS = 100


@dataclass(frozen=True)
class Explanation:
    """The R regions of one image that wrote the memory and sent messages.

    Attributes:
        boxes: (R, 4) in the pixels of the image file.
        stages: The S predictions' names, from `baseline` to `final`.
        probabilities: (R, S, C). A detector has one more class, the background.
        attention: (R, S − 1) share of each earlier prediction in the final one.
        memory: (rounds, H, W) how far each cell has moved from the first state, over the whole
            image; None without a spatial memory.
        edges: (R, R, 5) weight with which a row hears a column, for `region_graph.EDGE_TYPES`;
            None without a spatial path.
        relations: The strongest edges of the knowledge graph among the final labels, as receiving
            label, type, sending label and weight.
    """

    boxes: Tensor
    stages: list[str]
    probabilities: Tensor
    attention: Tensor
    memory: Tensor | None
    edges: Tensor | None
    relations: list[tuple[int, str, int, float]]


def _relations(reasoning: Reasoning | None, labels: Tensor) -> list[tuple[int, str, int, float]]:
    graph = getattr(reasoning and reasoning.global_module, "graph", None)
    if graph is None:
        return []
    present = torch.isin(graph.edges[:, 1:], labels).all(1)
    weights, order = graph.weights[present].sort(descending=True, stable=True)
    names, edges = graph.edge_types, graph.edges[present][order[:_MAX_RELATIONS]].tolist()
    return [(r, names[t], s, w) for (t, r, s), w in zip(edges, weights.tolist(), strict=False)]


def explain(
    reasoning: Reasoning | None, regions: Regions, predictions: Predictions
) -> list[Explanation]:
    """Split the `predictions` for the writers by image."""
    probabilities = predictions.probabilities()
    explanations = []
    for image, meta in enumerate(regions.metas):
        rows = (regions.image[: regions.writers] == image).nonzero()[:, 0]
        memory = edges = None
        if reasoning and predictions.memories:
            height, width = (-(-n // reasoning.local_module.stride) for n in meta["img_shape"][:2])
            states = torch.stack([state[image, :height, :width] for state in predictions.memories])
            memory = (states[1:] - states[0]).float().norm(dim=3).cpu()
        if predictions.edges is not None:
            edges = predictions.edges[image, : len(rows), : len(rows)].cpu()
        explanations.append(
            Explanation(
                to_original(regions.boxes[rows], meta).cpu(),
                list(predictions.stages),
                probabilities[rows].cpu(),
                predictions.attention[rows].cpu(),
                memory,
                edges,
                _relations(reasoning, predictions.final[rows].argmax(1)),
            )
        )
    return explanations
