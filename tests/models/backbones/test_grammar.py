import runpy
from collections import Counter

import pytest

from mmvisreason.models.backbones.aognet.grammar import build_graph
from tests.runs import ROOT


def census(graph):
    kinds = Counter(node.kind for node in graph.nodes)
    lateral = sum(node.lateral is not None for node in graph.nodes)
    return kinds["terminal"], kinds["and"], kinds["or"], lateral


@pytest.mark.parametrize(
    ("words", "version1", "full", "pruned"),
    [
        (1, (1, 0, 1, 0), (1, 0, 1, 0), (1, 0, 1, 0)),
        (2, (3, 1, 1, 0), (3, 1, 3, 1), (3, 1, 3, 1)),
        (3, (6, 4, 3, 0), (6, 4, 6, 5), (5, 2, 5, 2)),
        (4, (10, 10, 6, 0), (10, 10, 10, 13), (8, 5, 8, 6)),
        (5, (15, 20, 10, 0), (15, 20, 15, 26), (11, 8, 11, 10)),
        (6, (21, 35, 15, 0), (21, 35, 21, 45), (15, 13, 15, 17)),
    ],
)
def test_node_and_edge_counts(words, version1, full, pruned):
    assert census(build_graph(words, word_or_nodes=False, lateral=False)) == version1
    assert census(build_graph(words)) == full
    assert census(build_graph(words, "left")) == census(build_graph(words, "right")) == pruned


@pytest.mark.parametrize("splits", ["full", "left", "right"])
@pytest.mark.parametrize("words", range(1, 9))
def test_the_schedule_the_paths_and_the_spans(words, splits):
    graph = build_graph(words, splits)
    done = set()
    for node in graph.schedule():
        assert done >= set(node.sources)
        done.add(node.id)
        spans = [graph.channels(graph.nodes[child], 29) for child in node.children]
        if node.kind == "and":
            spans = [range(spans[0].start, spans[0].stop + len(spans[1]))]
        assert all(span == graph.channels(node, 29) for span in spans)
    assert len(done) == len(graph.nodes)

    def walk(index):
        yield index
        for child in graph.nodes[index].children:
            yield from walk(child)

    assert Counter(walk(0)) == {node.id: node.paths for node in graph.nodes}


@pytest.mark.parametrize(("splits", "swapped"), [("left", {10: [7, 15]}), ("right", {14: [5, 15]})])
def test_the_authors_order_differs_in_one_node(splits, swapped):
    pairs = zip(
        build_graph(4, splits, authors_order=True).nodes, build_graph(4, splits).nodes, strict=True
    )
    assert {a.id: a.children for a, b in pairs if a != b} == swapped


def test_the_figures_are_those_that_the_script_draws():
    for path, draw in runpy.run_path(str(ROOT / "tools/draw_figures.py"))["FIGURES"].items():
        assert (ROOT / path).read_text(encoding="utf-8") == draw()
