"""An image's way down ACNet's tree."""

from collections.abc import Mapping, Sequence

import numpy as np

from mmvisreason.visualization.figures import BLUE, GREY, Sheet, heat
from mmvisreason.visualization.painting import Painting
from mmvisreason.visualization.text import legible, lettering

_TILE, _PITCH, _LEVEL = 190, 220, 64  # Pixels.
_MAX_LEAVES = 8


def draw_tree(reasons: Mapping[str, np.ndarray], classes: Sequence[str]) -> np.ndarray:
    """Draw one image's share of ``ACNet.explain``, on its ``input``: the likeliest leaves only."""
    paths, scores, leaf_scores = (reasons[key] for key in ("path_probs", "scores", "leaf_scores"))
    image = Painting(reasons["input"], _TILE / max(reasons["input"].shape[:2])).picture
    leaves = np.sort(np.argsort(-paths, kind="stable")[:_MAX_LEAVES])
    names = [
        legible(classes[int(label)]) for label in (scores.argmax(), *leaf_scores[leaves].argmax(1))
    ]
    depth, width = len(paths).bit_length() - 1, _PITCH * max(len(leaves), 3)
    columns = width / 2 + _PITCH * (np.arange(len(leaves)) - (len(leaves) - 1) / 2)
    top = 70 + _TILE
    bottom = top + depth * _LEVEL

    def place(level: int, node: int) -> tuple[float, float]:
        return columns[leaves >> (depth - level) == node].mean(), top + level * _LEVEL

    with lettering(names):
        sheet = Sheet(width, bottom + _TILE + 95, f"{names[0]}: {scores.max():.2f}")
        sheet.show(image, place(0, 0)[0] - _TILE / 2, 50, _TILE, _TILE)
        for level in range(depth + 1):
            shares = paths.reshape(2**level, -1).sum(1)
            for node in np.unique(leaves >> (depth - level)).tolist():
                x, y = place(level, node)
                if level:
                    above = place(level - 1, node // 2)
                    line = dict(color=BLUE, lw=0.5 + 11 * shares[node], solid_capstyle="round")
                    sheet.page.plot([above[0], x], [above[1], y], **line)
                disc = dict(boxstyle="round", facecolor="white", edgecolor=BLUE)
                sheet.write(x, y, f"{shares[node]:.2f}", bbox=disc)
        for leaf, x, name in zip(leaves, columns, names[1:], strict=True):
            evidence = heat(image, reasons["leaf_maps"][leaf])
            sheet.show(evidence, x - _TILE / 2, bottom + 18, _TILE, _TILE)
            text = f"{name}\n{leaf_scores[leaf].max():.2f}, at leaf {leaf}"
            sheet.write(x, bottom + _TILE + 24, text, va="top", size=9)
        note = f"The chance of each path, and each leaf's evidence for {names[0]}"
        some = f" ({len(leaves)} leaves of {len(paths)})" * (len(leaves) < len(paths))
        sheet.write(width / 2, bottom + _TILE + 78, note + some, color=GREY, size=9)
        return sheet.picture()
