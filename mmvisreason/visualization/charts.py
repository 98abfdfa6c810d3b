"""Charts of a test's scores and mistakes, for any number of classes. Mappings are by label."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from mmvisreason.visualization.figures import BLUE, GREY, ORANGE, Sheet
from mmvisreason.visualization.lettering import ink, legible, lettering
from mmvisreason.visualization.painting import Painting

_BARS, _COLUMNS = 40, 3
_NAMED_CURVES = 10
_CONFUSED = 24
_ROW, _NAME, _BAR, _CELL = 18, 220, 200, 32  # Pixels.
_ACROSS = 3
_MAX_CAPTIONS = 10  # In an image. More would hide it.
_TINTS = {  # BGR.
    "right": (120, 230, 120),
    "missed": (60, 220, 255),
    "false": (130, 130, 255),
    "mislabelled": (255, 160, 240),
}


def ap_chart(
    scores: Mapping[str, Mapping[int, float]], counts: Mapping[int, int], classes: Sequence[str]
) -> np.ndarray:
    """Draw a bar for each class's AP, of one or two kinds. Of many, name the best and worst."""
    first = next(iter(scores.values()))
    # Among equals, the commonest classes go towards the ends.
    order = sorted(first, key=lambda at: (-first[at], (0.5 - first[at]) * counts.get(at, 0)))
    too_many = len(order) > _BARS * _COLUMNS
    rows = _BARS if too_many else -(-len(order) // -(-len(order) // _BARS))
    shown = [*order[:rows], *order[-rows:]] if too_many else order
    names = [legible(classes[label], 24) for label in shown]
    pitch, top = _NAME + _BAR + 70, 330 if too_many else 70
    tints = dict(zip(scores, (BLUE, ORANGE), strict=False))
    with lettering(names):
        width = max(pitch * -(-len(shown) // rows), 640)
        title = f"AP of {len(order)} classes, with their numbers of examples"
        sheet = Sheet(width, top + rows * _ROW + 20, title)
        for at, (kind, values) in enumerate(scores.items()):
            mean = f"{kind}: {np.mean(list(values.values())):.3f} on average"
            sheet.write(width / 2 + 260 * (at - (len(scores) - 1) / 2), 46, mean, color=tints[kind])
        if too_many:
            axes = sheet.axes(60, 70, width - 100, 190)
            for kind, values in scores.items():
                ranked = sorted(values.values(), reverse=True)
                axes.plot(range(1, len(order) + 1), ranked, color=tints[kind])
            axes.set(xlim=(1, len(order)), ylim=(-0.02, 1.02), xlabel="Rank", ylabel="AP")
            for column, end in enumerate(("best", "worst")):
                sheet.write(column * pitch + _NAME, top - 14, f"The {rows} {end}", size=11)
        xs = np.arange(len(shown)) // rows * pitch + _NAME
        ys = np.arange(len(shown)) % rows * _ROW + top + _ROW / 2
        thick = 13 / len(scores)
        sheet.page.hlines(ys, xs, xs + _BAR, "#eeeeee", lw=9.5)
        for at, (kind, values) in enumerate(scores.items()):
            ends = xs + _BAR * np.array([values[label] for label in shown])
            sheet.page.hlines(ys - 6.5 + (at + 0.5) * thick, xs, ends, tints[kind], lw=0.72 * thick)
        for label, name, x, y in zip(shown, names, xs.tolist(), ys.tolist(), strict=True):
            sheet.write(x - 6, y, name, ha="right", size=9)
            figures = f"{first[label]:.2f} ({counts.get(label, 0)})"
            sheet.write(x + _BAR + 4, y, figures, ha="left", size=8, color=BLUE)
        return sheet.picture()


def precision_chart(
    curves: Mapping[int, np.ndarray], counts: Mapping[int, int], classes: Sequence[str], title: str
) -> np.ndarray:
    """Draw precision over evenly spaced recalls. The commonest classes have names and colours."""
    order = sorted(curves, key=lambda label: -counts.get(label, 0))
    named, others = order[:_NAMED_CURVES], order[_NAMED_CURVES:]
    names = [legible(classes[label]) for label in named]
    recalls = np.linspace(0, 1, len(curves[order[0]]))
    with lettering(names):
        sheet = Sheet(960, 600, title)
        axes = sheet.axes(65, 50, 580, 495)
        lines = [axes.plot(recalls, curves[label], lw=1.5)[0] for label in named]
        if others:
            paths = [np.column_stack([recalls, curves[label]]) for label in others]
            faint = max(0.02, min(0.3, 12 / len(others)))
            axes.add_collection(LineCollection(paths, colors=GREY, lw=0.6, alpha=faint, zorder=0))
            lines += axes.plot([], color=GREY, lw=0.6)
            names.append(f"{len(others)} rarer classes")
        lines += axes.plot(recalls, np.mean(list(curves.values()), 0), "k--", lw=2.5)
        axes.set(xlim=(0, 1.01), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
        axes.legend(lines, [*names, "Mean"], loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return sheet.picture()


def _most_confused(pairs: Counter[tuple[int, int]]) -> list[int]:
    """Choose the classes of the commonest mix-ups, and then those of the commonest pairs."""
    ranked = sorted(pairs, key=lambda pair: (pair[0] == pair[1] or min(pair) < 0, -pairs[pair]))
    labels = dict.fromkeys(label for pair in ranked for label in pair if label >= 0)
    return sorted(list(labels)[:_CONFUSED])


def confusion_chart(
    pairs: Counter[tuple[int, int]], classes: Sequence[str], title: str
) -> np.ndarray:
    """Draw the counts of true and predicted labels. A negative label is the background."""
    chosen, seen = _most_confused(pairs), {label for pair in pairs for label in pair}
    names = [legible(classes[label], 24) for label in chosen]
    place = {label: at for at, label in enumerate(chosen)}
    rest = [label for label in seen if label >= 0 and label not in place]
    for labels, name in (
        (rest, f"({len(rest)} others)"),
        ([n for n in seen if n < 0], "(nothing)"),
    ):
        place |= dict.fromkeys(labels, len(names))
        names += [name] if labels else []
    matrix = np.zeros((len(names), len(names)), np.int64)
    for (truth, predicted), count in pairs.items():
        matrix[place[truth], place[predicted]] += count
    shares = matrix / matrix.sum(1, keepdims=True).clip(min=1)
    side = max(_CELL * len(names), 360)
    foot = max(ink(name, 12).shape[1] for name in names)
    with lettering(names):
        sheet = Sheet(side + 2 * _NAME - 60, side + foot + 90, title)
        note = "Rows are the truth, and columns the prediction. Shades are shares of a row."
        sheet.write(side / 2 + _NAME - 30, 46, note, color=GREY, size=9)
        axes = sheet.axes(_NAME, 70, side, side)
        axes.pcolormesh(shares[::-1], cmap="Blues", vmin=0, vmax=1, edgecolor="white", lw=0.5)
        axes.set(xticks=[], yticks=[])
        middles = (np.arange(len(names)) + 0.5) * side / len(names)
        for name, middle in zip(names, middles, strict=True):
            sheet.write(_NAME - 6, 70 + middle, name, ha="right", size=9)
            slant = dict(ha="right", rotation=55, rotation_mode="anchor", size=9)
            sheet.write(_NAME + middle, 78 + side, name, **slant)
        for row, column in np.argwhere(matrix):
            count, tint = matrix[row, column], "white" if shares[row, column] > 0.55 else "black"
            text = str(count) if count < 10_000 else f"{count // 1000}k"
            sheet.write(_NAME + middles[column], 70 + middles[row], text, color=tint, size=8)
        return sheet.picture()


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
