"""A sheet of the images that a model got most wrong."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mmvisreason.visualization.figures import Sheet
from mmvisreason.visualization.painting import Painting
from mmvisreason.visualization.text import legible, lettering

_ACROSS = 3
_MAX_CAPTIONS = 10  # In an image. More would hide it.
_TINTS = {  # BGR.
    "right": (120, 230, 120),
    "missed": (60, 220, 255),
    "false": (130, 130, 255),
    "mislabelled": (255, 160, 240),
}


def _verdict(truth: int, label: int) -> str:
    wrong = "missed" if label < 0 else "false" if truth < 0 else "mislabelled"
    return "right" if truth == label else wrong


def _mark(painting: Painting, answers: Any, classes: Sequence[str]) -> str:
    """Paint each box by its verdict, and name the largest wrong ones. Return the counts."""
    verdicts = list(map(_verdict, answers.truth, answers.labels))
    for box, verdict in zip(answers.boxes, verdicts, strict=True):
        painting.frame(box, _TINTS[verdict])
    by_size = np.argsort(-(answers.boxes[:, 2:] - answers.boxes[:, :2]).prod(1))
    for row in [row for row in by_size if verdicts[row] != "right"][:_MAX_CAPTIONS]:
        labels = (answers.truth[row], answers.labels[row])
        words = " → ".join(legible(classes[label], 18) for label in labels if label >= 0)
        painting.caption(answers.boxes[row], [words], _TINTS[verdicts[row]])
    return ", ".join(f"{verdicts.count(kind)} {kind}" for kind in _TINTS if kind in verdicts)


def draw_mistakes(
    cases: Iterable[tuple[str, np.ndarray, Any]], classes: Sequence[str], title: str
) -> np.ndarray:
    """Draw each case: a name, an image, and its ``evaluation.mistakes.Answers``."""
    tiles, texts = [], []
    for name, image, answers in cases:
        has_boxes = answers.boxes is not None
        width, height = (520, 400) if has_boxes else (320, 200)
        painting = Painting(image, min(width / image.shape[1], height / image.shape[0]))
        if has_boxes:
            verdict = _mark(painting, answers, classes)
        else:
            truth, label = (legible(classes[one[0]]) for one in (answers.truth, answers.labels))
            verdict = f"is {truth}\ntaken for {label} ({answers.scores[0]:.2f})"
        tiles.append(painting.picture)
        texts.append(f"{legible(name, 40)}\n{verdict}")
    pitch = max(map(len, tiles)) + 65
    with lettering(texts):
        sheet = Sheet(_ACROSS * (width + 12) + 12, 70 + -(-len(tiles) // _ACROSS) * pitch, title)
        for at, (kind, tint) in enumerate(_TINTS.items() if has_boxes else ()):
            key = dict(facecolor=np.divide(tint[::-1], 255), lw=0)
            text = f"{kind}: truth → prediction" if kind == "mislabelled" else kind
            sheet.write(_ACROSS * width / 2 + 80 * at - 220, 48, text, ha="left", bbox=key, size=9)
        for at, (tile, text) in enumerate(zip(tiles, texts, strict=True)):
            x, y = 12 + at % _ACROSS * (width + 12), 70 + at // _ACROSS * pitch
            sheet.show(tile, x, y, width, len(tile))
            sheet.write(x + width / 2, y + len(tile) + 5, text, va="top", size=9)
        return sheet.picture()
