"""The graph of the annotations alone, and its file."""

import json
import math
import random

import numpy as np
import pytest

from mmvisreason.errors import InputError
from mmvisreason.knowledge import KnowledgeGraph, build_graph, read_graph, write_graph
from mmvisreason.knowledge.names import mirrored_labels, plural_pairs
from tests.knowledge.support import graph_of, links, write_coco
from tests.runs import python

NAMES = [f"class {index}" for index in range(40)]


def random_images(seed):
    rng = random.Random(seed)
    themes = [rng.sample(NAMES, 16) for _ in range(4)]
    return [rng.choices(rng.choice(themes), k=rng.randrange(12)) for _ in range(400)]


@pytest.mark.parametrize("seed", range(3))
def test_co_occurrence_equals_a_plain_count(tmp_path, seed):
    images, expected = random_images(seed), {}
    seen = {name: {i for i, image in enumerate(images) if name in image} for name in NAMES}
    for own in NAMES:
        gains = {
            other: math.log(both * len(images) / (len(seen[own]) * len(seen[other])))
            for other in NAMES
            if other != own and (both := len(seen[own] & seen[other])) >= 5
        }
        best = [name for name in sorted(gains, key=gains.get, reverse=True)[:10] if gains[name] > 0]
        expected |= {(own, name): gains[name] / sum(map(gains.get, best)) for name in best}
    halves = [
        write_coco(tmp_path / "a.json", NAMES, images[:150]),
        write_coco(tmp_path / "b.json", NAMES[::-1], images[150:]),
    ]
    graph = build_graph(halves)
    assert (graph.classes, graph.edge_types, graph.vectors) == (NAMES, ["co-occurrence"], None)
    assert (graph.edges.dtype, graph.weights.dtype) == (np.int64, np.float32)
    assert len(expected) > 100
    assert links(graph, "co-occurrence") == pytest.approx(expected)


def test_labels_follow_the_classes_given(tmp_path):
    images = [["cup", "saucer", "fork"]] * 5 + [["car"]] * 5
    path = write_coco(tmp_path / "train.json", ["car", "cup", "fork", "saucer"], images)
    graph = build_graph([path], ["saucer", "absent", "cup"])
    assert graph.edges.tolist() == [[0, 0, 2], [0, 2, 0]]


def test_an_inverse_is_normalised_after_it_is_transposed(tmp_path):
    counts = [("door", "car", 6), ("door", "house", 2), ("wheel", "car", 18), ("wheel", "house", 1)]
    relations = [dict(subject=a, predicate="is-part-of", object=b, count=n) for a, b, n in counts]
    classes = ["car", "door", "house", "wheel"]
    graph = build_graph([write_coco(tmp_path / "train.json", classes, class_relations=relations)])
    parts = {("door", "car"): 0.75, ("door", "house"): 0.25, ("wheel", "car"): 1}
    wholes = {("car", "door"): 0.25, ("car", "wheel"): 0.75, ("house", "door"): 1}
    assert links(graph, "is-part-of") == parts
    assert links(graph, "is-part-of (inverse)") == wholes


def test_a_kind_links_to_its_nearest_ancestor_among_the_classes(tmp_path):
    classes = [
        dict(name="armchair", wordnet_name="armchair", hypernyms=["chair", "seat", "furniture"]),
        dict(name="seat", wordnet_name="seat", hypernyms=["furniture"]),
        dict(name="furnishings", wordnet_name="furniture"),
    ]
    kinds = links(graph_of(tmp_path, classes), "is-kind-of")
    assert kinds == {("armchair", "seat"): 1, ("seat", "furnishings"): 1}


def test_plurals():
    pairs = {"cars": "car", "boxes": "box", "Shelves": "shelf", "tea cups": "tea cup"}
    pairs |= {"people": "person", "berries": "berry", "planes": "plane"}
    names = [*pairs, *pairs.values(), "glass", "glasses", "bras", "brass", "can", "canes", "plan"]
    assert {names[a]: names[b] for a, b in plural_pairs(names)} == pairs


def test_sides():
    pairs = {"left arm": "right arm", "eye_left": "eye_right", "turnLeft": "turnRight"}
    alone = ["left foot", "copyleft", "copyright", "leftover", "rightover", "arm"]
    names = [*pairs, *pairs.values(), *alone]
    assert [names[i] for i in mirrored_labels(names)] == [*pairs.values(), *pairs, *alone]


def test_the_authors_classes_have_five_pairs_of_sides(shared):
    lists = [shared / f"data/ivr_ade_split/object{part}.txt" for part in ("names", "counts")]
    rows = zip(*(path.read_text().splitlines() for path in lists), strict=True)
    names = [name.strip() for name, count in rows if int(count) >= 5]
    swapped = {names[own] for own, other in enumerate(mirrored_labels(names)) if own != other}
    limbs = ("arm", "foot", "hand", "leg", "shoulder")
    assert swapped == {f"{side} {limb}" for side in ("left", "right") for limb in limbs}


def test_a_graph_without_edges_is_stored_too(tmp_path):
    write_graph(tmp_path / "graph.json", graph_of(tmp_path, ["cat"]))
    graph = read_graph(tmp_path / "graph.json")
    assert (graph.edge_types, graph.edges.shape, graph.weights.shape) == ([], (0, 3), (0,))


STORED = dict(
    knowledge_graph_format=1,
    classes=["café", "cup"],
    edge_types=["in"],
    edges=[[0, 1, 0], [0, 1, 1]],
    weights=[0.75, 0.25],
    vectors=[[1.0, 0.0], [0.0, -1.0]],
)


def test_format_1(tmp_path):
    path = tmp_path / "graph.json"
    arrays = (np.array(STORED[key]) for key in ("edges", "weights", "vectors"))
    write_graph(path, KnowledgeGraph(STORED["classes"], STORED["edge_types"], *arrays))
    assert json.loads(path.read_bytes()) == STORED
    for key, value in vars(read_graph(path)).items():
        assert np.array_equal(value, STORED[key])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(knowledge_graph_format=2, edges="new"), "has graph format 2"),
        (dict(classes=["cup", "cup"]), "repeats a name"),
        (dict(edges=[[0, 1, 0], [0, 1, 2]]), r"edges\[1\] has a type or class"),
        (dict(edges=[[0, 1, 0], [0, 1, -1]]), r"edges\[1\]\[2\]"),
        (dict(edges=[[0, 1, 0], [0, 1, 0]]), "repeats an edge"),
        (dict(weights=[1]), "differ in length"),
        (dict(weights=[1, 1]), "do not sum to 1"),
        (dict(vectors=[[1, 0]]), "one a class"),
        (dict(vectors=[[1, 0], [0, 0]]), "unit length"),
    ],
)
def test_a_damaged_graph_is_refused(tmp_path, change, message):
    (tmp_path / "graph.json").write_text(json.dumps(STORED | change))
    with pytest.raises(InputError, match=message):
        read_graph(tmp_path / "graph.json")


@pytest.mark.runs
def test_every_process_builds_the_same_graph_without_torch(tmp_path):
    path = write_coco(tmp_path / "train.json", [*NAMES, "car", "cars"], random_images(0))
    write_graph(tmp_path / "here.json", build_graph([path]))
    code = (
        "import sys; from mmvisreason.knowledge import *; "
        "write_graph('there.json', build_graph(['train.json'])); assert 'torch' not in sys.modules"
    )
    python(code, cwd=tmp_path, PYTHONHASHSEED="1")
    assert (tmp_path / "here.json").read_bytes() == (tmp_path / "there.json").read_bytes()
