"""Draw the READMEs' figures: ``python tools/draw_figures.py [the demo's work directory]``."""

import math
import sys
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from mmvisreason.models.backbones.aognet.grammar import Node, build_graph

Point = tuple[float, float]

_RADIUS = 19
_BLUE, _GREEN, _SAND, _GREY, _RED = "#cfe2f7", "#d3edd0", "#f7e7c4", "#555", "#c0392b"


def _text(at: Point, text: str, size: int = 12, anchor: str = "middle") -> str:
    place = f'x="{at[0]:.0f}" y="{at[1] + size / 3:.0f}"'
    return f'<text {place} font-size="{size}" text-anchor="{anchor}">{text}</text>'


def _disc(at: Point, fill: str, label: str) -> str:
    place = f'cx="{at[0]:.0f}" cy="{at[1]:.0f}" r="{_RADIUS}"'
    return f'<circle {place} fill="{fill}" stroke="{_GREY}"/>{_text(at, label)}'


def _arrow(source: Point, target: Point, colour: str = _GREY) -> str:
    """Join the rims of two discs."""
    angle = math.atan2(target[1] - source[1], target[0] - source[0])
    length = math.dist(source, target) - _RADIUS
    turn = f"translate({source[0]:.0f} {source[1]:.0f}) rotate({math.degrees(angle):.1f})"
    path = f"M{_RADIUS} 0H{length - 1:.0f}l-7 -3v6l7 -3"
    return f'<path d="{path}" transform="{turn}" stroke="{colour}" fill="{colour}"/>'


def _svg(width: int, height: int, shapes: list[str]) -> str:
    size = f'width="{width}" height="{height}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _clearance(point: Point, source: Point, target: Point) -> float:
    """Return the distance from a point to an edge."""
    at, start, end = (complex(*place) for place in (point, source, target))
    along = min(max(((at - start) / (end - start)).real, 0), 1)
    return abs(start + along * (end - start) - at)


def _lay_out(nodes: list[Node]) -> dict[int, Point]:
    """Put wider spans higher, and each terminal where it is farthest from the other edges."""
    inner, places = [node for node in nodes if node.kind != "terminal"], {}
    for node in inner:
        twins = [
            n.id for n in inner if (n.kind, n.start, n.stop) == (node.kind, node.start, node.stop)
        ]
        offset = (twins.index(node.id) - (len(twins) - 1) / 2) * 300
        row = 2 * (nodes[0].width - node.width) + (node.kind == "and")
        places[node.id] = (60 + 90 * (node.start + node.stop) + offset, 35.0 + 64 * row)
    edges = [(places[s], places[node.id]) for node in inner for s in node.sources if s in places]
    for node in nodes:
        if node.kind == "terminal":
            x, y = places[node.parents[0]]
            spots = [
                (x, y + 64),
                *((x + dx, y + dy) for dy in (30, 0) for dx in (-65, 65, -110, 110)),
            ]
            places[node.id] = max(
                spots, key=lambda spot: min(30, *(_clearance(spot, *edge) for edge in edges))
            )
    return places


def grammar_figure() -> str:
    """Draw the block of four words that keeps left splits, with its root at the top."""
    nodes = build_graph(4, "left").nodes
    places = _lay_out(nodes)
    fills = {"or": _GREEN, "and": _BLUE, "terminal": _SAND}
    shapes = [_arrow(places[child], places[node.id]) for node in nodes for child in node.children]
    for node in nodes:
        if node.lateral is not None:
            shapes.append(_arrow(places[node.lateral], places[node.id], _RED))
        span = f"{node.start}–{node.stop - 1}" if node.width > 1 else str(node.start)
        shapes.append(_disc(places[node.id], fills[node.kind], span))
    legend = {
        "or": "OR: sum",
        "and": "AND: concatenate",
        "terminal": "terminal: slice of the input",
    }
    for row_index, (kind, meaning) in enumerate(legend.items()):
        y = 35 + 44 * row_index
        shapes += [_disc((30, y), fills[kind], ""), _text((56, y), meaning, anchor="start")]
    shapes += [_arrow((-8, 160), (68, 160), _RED), _text((56, 160), "lateral edge", anchor="start")]
    return _svg(760, 520, shapes)


def recurrence_figure() -> str:
    """Draw three residual blocks over the hidden state's updates."""
    shapes = []
    for index in range(4):
        x = 40 + 200 * index
        shapes += [_disc((x, 40), _SAND, f"x{index}"), _disc((x, 140), _SAND, f"h{index}")]
        if index < 3:
            block, cell = (x + 75, 40), (x + 125, 140)
            edges = [
                ((x, 40), block),
                (block, (x + 200, 40)),
                ((x, 140), cell),
                (cell, (x + 200, 140)),
            ]
            shapes += [_arrow(*edge) for edge in edges]
            shapes += [_arrow((x, 140), block, _RED), _arrow(block, cell, _RED)]
            shapes += [_disc(block, _BLUE, "block"), _disc(cell, _GREEN, "cell")]
    return _svg(680, 180, shapes)


def scenes_figure(demo: Path, target: Path) -> None:
    """Put the demo's first three pictures side by side, in a small file."""
    width, height, gap = 416, 312, 6
    strip = Image.new("RGB", (3 * width + 2 * gap, height), "white")
    for at, file in enumerate(sorted((demo / "pictures").iterdir())[:3]):
        picture = Image.open(file).resize((width, height), Image.Resampling.LANCZOS)
        strip.paste(picture, (at * (width + gap), 0))
    strip.quantize(200, dither=Image.Dither.NONE).save(target, optimize=True)


FIGURES: dict[str, Callable[[], str]] = {
    "configs/aognet/grammar.svg": grammar_figure,
    "configs/rla/recurrence.svg": recurrence_figure,
}

if __name__ == "__main__":
    root = Path(__file__).resolve().parent.parent
    for name, draw in FIGURES.items():
        (root / name).write_text(draw(), encoding="utf-8")
    if sys.argv[1:]:
        scenes_figure(Path(sys.argv[1]), root / "docs/scenes.png")
