"""How IVR decided, image by image and on the CPU, and a picture of that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.patches import FancyArrowPatch, Rectangle
from torch import Tensor

from mmvisreason.models.ivr.reasoning import Predictions, Reasoning
from mmvisreason.models.ivr.regions import EDGE_TYPES, Regions
from mmvisreason.visualization.figures import BLUE, GREY, ORANGE, Sheet, heat
from mmvisreason.visualization.lettering import legible, lettering
from mmvisreason.visualization.painting import Painting, colour

_MAX_RELATIONS = 100
_PANEL, _GAP, _CELL, _ROW = 560, 20, 186, 30  # Pixels.
_MAX_REGIONS, _DRAWN_RELATIONS = 12, 12
_EDGES_A_REGION, _MIN_EDGE = 2, 0.02
_EDGE_COLOURS = ("#ffd92f", "#ff7f00", "#4dd2ff", "#66ff66", "#ff66cc")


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

    def draw(self, image: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """Return a BGR picture of the regions, their edges, the memory and each round's labels."""
        return _draw(self, image, classes)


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
    for image, size in enumerate(regions.frames.size.int().tolist()):
        rows = (regions.image[: regions.writers] == image).nonzero()[:, 0]
        if regions.present is not None:
            rows = rows[regions.present[image]]
        memory = edges = None
        if reasoning and predictions.memories:
            width, height = (-(-side // reasoning.local_module.stride) for side in size)
            states = torch.stack([state[image, :height, :width] for state in predictions.memories])
            memory = (states[1:] - states[0]).float().norm(dim=3).cpu()
        if predictions.edges is not None:
            edges = predictions.edges[image, : len(rows), : len(rows)].cpu()
        explanations.append(
            Explanation(
                (regions.boxes[rows] / regions.frames.scale[image].repeat(2)).cpu(),
                list(predictions.stages),
                probabilities[rows].cpu(),
                predictions.attention[rows].cpu(),
                memory,
                edges,
                _relations(reasoning, predictions.final[rows].argmax(1)),
            )
        )
    return explanations


def _chosen(probabilities: np.ndarray, classes: int) -> np.ndarray:
    """Pick regions of (R, S, C) for the table: those whose label changed, then the surest.

    What a detector takes for background, before and after, comes only where nothing else does.
    """
    first, last = probabilities[:, [0, -1]].argmax(2).T
    order = np.lexsort((-probabilities[:, -1, :classes].max(1, initial=0), first == last))
    objects = order[np.minimum(first, last)[order] < classes]
    changed = objects[first[objects] != last[objects]]
    steady = objects[len(changed) :]
    changed = changed[: max(_MAX_REGIONS // 2, _MAX_REGIONS - len(steady))]
    return np.concatenate([changed, steady] if len(objects) else [order[:3]])[:_MAX_REGIONS]


def _draw_edges(sheet: Sheet, edges: np.ndarray, centres: np.ndarray, rows: np.ndarray) -> None:
    """Draw an arrow to each of ``rows`` from the regions that it hears most."""
    for row in rows:
        weights = edges[row].max(1) * (np.arange(len(edges)) != row)
        for sender in np.argsort(-weights)[:_EDGES_A_REGION]:
            if weights[sender] >= _MIN_EDGE:
                arrow = FancyArrowPatch(
                    centres[sender],
                    centres[row],
                    arrowstyle="-|>",
                    connectionstyle="arc3,rad=0.15",
                    mutation_scale=13,
                    shrinkB=9,
                    lw=0.8 + 3 * weights[sender],
                    color=_EDGE_COLOURS[edges[row, sender].argmax()],
                )
                sheet.page.add_artist(arrow)
    for number, row in enumerate(rows, 1):
        disc = dict(boxstyle="circle,pad=0.15", facecolor="white", lw=0)
        sheet.write(centres[row, 0], centres[row, 1], str(number), size=8, bbox=disc)


def _draw_rounds(
    sheet: Sheet, top: int, reasons: Explanation, rows: np.ndarray, names: Sequence[str]
) -> None:
    """Tabulate each stage's label. A bar under it shows the stage's share in the final one."""
    probabilities, shares = reasons.probabilities.numpy(), reasons.attention.numpy()
    left = _GAP + 30
    for column, stage in enumerate(reasons.stages):
        sheet.write(left + (column + 0.5) * _CELL, top, stage.replace("_", ", round "), size=11)
    for number, row in enumerate(rows, 1):
        y, labels = top + number * _ROW, probabilities[row].argmax(1)
        sheet.write(_GAP + 12, y, str(number))
        for column, label in enumerate(labels):
            x, tint = left + column * _CELL, "black" if label == labels[0] else ORANGE
            sheet.write(x + 4, y, names[label], ha="left", color=tint, size=9)
            sure = f"{probabilities[row, column, label]:.2f}"
            sheet.write(x + _CELL - 14, y, sure, ha="right", color=tint, size=9)
            if column < shares.shape[1]:
                for share, fill in ((1, "#e8e8e8"), (shares[row, column], BLUE)):
                    bar = Rectangle((x + 4, y + 9), share * (_CELL - 18), 3, color=fill, lw=0)
                    sheet.page.add_artist(bar)
    note = "Orange: not the baseline's label. Bar: this prediction's share in the final one."
    y = top + (len(rows) + 1) * _ROW
    sheet.write(left, y, note if len(rows) else "No regions.", ha="left", color=GREY, size=9)


def _draw(reasons: Explanation, image: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    probabilities, boxes = reasons.probabilities.numpy(), reasons.boxes.numpy()
    rows, labels = _chosen(probabilities, len(classes)), probabilities.argmax(2)
    used = set(labels.flatten().tolist())
    names = [legible(n, 16) if at in used else "" for at, n in enumerate([*classes, "background"])]
    relations = [
        (legible(classes[receiver]), legible(kind), legible(classes[sender]), f"{weight:.2f}")
        for receiver, kind, sender, weight in reasons.relations[:_DRAWN_RELATIONS]
    ]

    zoom = min(_PANEL / image.shape[1], 0.75 * _PANEL / image.shape[0])
    plain, marked = Painting(image, zoom).picture, Painting(image, zoom)
    for number, row in enumerate(rows, 1):
        marked.frame(boxes[row], colour(number))
    for number, row in enumerate(rows, 1):
        marked.caption(boxes[row], (str(number), names[labels[row, -1]]), colour(number))
    panels = {"Regions, and their final labels": marked.picture}
    if reasons.edges is not None:
        panels["Strongest edges into each region"] = plain // 2
    for at, state in enumerate([] if reasons.memory is None else reasons.memory.numpy(), 1):
        peak = max(float(reasons.memory.max()), 1e-12)  # type: ignore[union-attr]
        panels[f"How far the memory has moved by round {at}"] = heat(plain, state / peak)

    width = max(2 * _PANEL + 3 * _GAP, len(reasons.stages) * _CELL + 2 * _GAP + 30)
    pitch = len(plain) + 58
    table = 70 + -(-len(panels) // 2) * pitch
    graph = table + (len(rows) + 2) * _ROW + 10
    height = graph + (30 + 22 * -(-len(relations) // 2) if relations else 0)
    with lettering([*names, *(word for relation in relations for word in relation)]):
        changed = (labels[:, 0] != labels[:, -1]).sum()
        sheet = Sheet(width, height, f"Reasoning changed {changed} of {len(boxes)} regions' labels")
        for at, (title, panel) in enumerate(panels.items()):
            x, y = width / 2 + (at % 2 - 1) * (_PANEL + _GAP) + _GAP / 2, 70 + at // 2 * pitch
            sheet.write(x + _PANEL / 2, y - 14, title, size=11)
            sheet.show(panel, x, y, _PANEL, len(plain))
            if at == 1 and reasons.edges is not None:
                corner = x + (_PANEL - plain.shape[1]) / 2, y
                centres = (boxes[:, :2] + boxes[:, 2:]) / 2 * zoom + corner
                _draw_edges(sheet, reasons.edges.numpy(), centres, rows)
                sheet.write(x + 70, y + len(plain) + 15, "The sender is:", color=GREY, size=9)
                for step, (kind, fill) in enumerate(zip(EDGE_TYPES, _EDGE_COLOURS, strict=True)):
                    key = dict(size=9, bbox=dict(facecolor=fill, lw=0, pad=2))
                    sheet.write(x + 170 + 75 * step, y + len(plain) + 15, kind, **key)
        _draw_rounds(sheet, table, reasons, rows, names)
        if relations:
            sheet.write(width / 2, graph, "The knowledge graph among these labels", size=11)
        for at, (receiver, kind, sender, weight) in enumerate(relations):
            x, y = width * (0.25 + at % 2 / 2), graph + 26 + at // 2 * 22
            sheet.write(x - 85, y, receiver, ha="right", size=9)
            sheet.write(x, y, f"{kind} ({weight})", color=BLUE, size=9)
            sheet.write(x + 85, y, sender, ha="left", size=9)
        return sheet.picture()
