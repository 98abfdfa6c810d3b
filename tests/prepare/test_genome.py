"""Visual Genome's quirks."""

import json

import numpy as np
import pytest

from mmvisreason.knowledge import build_graph
from mmvisreason.prepare.genome import _drawn_splits
from tests.knowledge.support import links
from tests.prepare.support import boxes, converted, photograph, prepare, remarks, save

pytestmark = pytest.mark.runs


def thing(*synsets, box=(1, 2, 3, 4)):
    return dict(zip("xywh", box, strict=True), object_id=5, names=["a"], synsets=synsets)


def fact(subject, predicate, object):
    ends = dict(subject=dict(name="a", synsets=[subject], object_id=404), object=thing(object))
    return dict(ends, relationship_id=1, predicate=predicate, synsets=[])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "visual genome"


def write(root, objects, facts=None, key="image_id", folder="VG_100K_2"):
    """`objects` and `facts` are by image. The files list the images in opposite orders."""
    url = "https://example.org/VG_100K_2/{}.jpg"
    for image in objects:
        photograph(root / folder / f"{image}.jpg")
    sizes = dict(width=32, height=24, flickr_id=None)
    files = {
        "image_data": [
            {key: i, "url": url.format(i), "coco_id": 9 if i == 2 else None, **sizes}
            for i in objects
        ],
        "objects": [{key: i, "objects": objects[i]} for i in reversed(objects)],
        "relationships": [{key: i, "relationships": own} for i, own in (facts or {}).items()],
    }
    for name, entries in files.items():
        (root / f"{name}.json").write_text(json.dumps(entries))


def with_lists(root, out, **lists):
    for name, text in lists.items():
        (root / f"{name}.txt").write_text(text)
    return prepare("vg", root, out, "--lists", root, "--min-count", 5 if "synsets" in lists else 1)


@pytest.mark.parametrize("key", ["image_id", "id"])
def test_each_synset_gives_a_region_and_files_join_by_id(root, out, key):
    bare = dict(x=0, y=0, w=1, h=1, id=3, names=["blur"], merged_object_ids=[4])
    two = thing("tree.n.01", "plant.n.02", "tree.n.01")
    write(root, {1: [two, thing(), bare], 2: [thing("car.n.01")] * 2, 3: []}, key=key)
    assert prepare("vg", root, out) == 0
    document = converted(out)
    found = [(item["image_id"], item["name"]) for item in document["annotations"]]
    assert found == [(1, "tree.n.01"), (1, "plant.n.02"), (2, "car.n.01"), (2, "car.n.01")]
    assert [image.get("coco_id") for image in document["images"]] == [None, 9, None]


def test_boxes_are_clipped_and_empty_ones_dropped(root, out):
    given = [(-2, -3, 6, 8), (30, 20, 9, 9), (32, 0, 5, 5), (4, 4, 0, 5), (-9, 0, 9, 5)]
    write(root, {1: [thing("car.n.01", box=box) for box in given]})
    prepare("vg", root, out)
    assert [box for _, box in boxes(out)] == [[0, 0, 4, 5], [30, 20, 2, 4]]
    assert remarks(out).count("empty or outside") == 3


@pytest.mark.parametrize("folder", ["VG_100K_2", "VG_100K", "images", "images2/VG_100K_2", ""])
def test_the_image_folders_may_be_merged(root, out, folder):
    write(root, {1: [thing("car.n.01")]}, folder=folder)
    prepare("vg", root, out)
    assert (out / "train" / converted(out)["images"][0]["file_name"]).is_file()


def test_the_files_decide_on_sizes_and_corruption(root, out):
    write(
        root, {image: [thing("car.n.01", box=(0, 0, 40, 40))] for image in (1, 2, 3, 4, 5, 6, 1592)}
    )
    folder = root / "VG_100K_2"
    photograph(folder / "1.jpg", (32, 24))
    (folder / "2.jpg").write_bytes(b"")
    photograph(folder / "3.jpg", orientation=6)
    (folder / "4.jpg").unlink()
    photograph(folder / "5.jpg", (32, 24), orientation=6)
    save(
        folder / "6.jpg", np.zeros((24, 32), np.uint8), exif=b"Exif\0\0no TIFF header", dpi=(72, 72)
    )
    (folder / "99.jpg").write_text("Not in image_data.json.")
    assert prepare("vg", root, out) == 0
    items = converted(out)["annotations"] + converted(out, "val")["annotations"]
    found = {item["image_id"]: item["bbox"][2:] for item in items}
    assert found == {1: [24, 32], 4: [32, 24], 5: [32, 24], 6: [32, 24]}
    assert len(remarks(out).splitlines()) == 5


def test_the_drawn_split_is_fixed():
    parts = _drawn_splits(range(108_077, 0, -1))
    assert list(map(len, parts)) == [100_000, 4_077, 4_000]
    assert sorted(image for part in parts for image in part) == list(range(1, 108_078))
    assert parts[2][:3] == [11, 44, 76]


def test_the_saved_split_serves_as_lists(root, out, tmp_path):
    write(root, {image: [thing("car.n.01")] for image in range(60)})
    prepare("vg", root, out)
    assert prepare("vg", root, tmp_path / "again", "--lists", out / "annotations") == 0
    for split in ("train", "val", "test"):
        assert converted(out, split) == converted(tmp_path / "again", split)


def test_lists_give_the_classes_and_the_splits(root, out, capsys):
    write(root, {image: [thing("car.n.01", "yak.n.02")] for image in (1, 2, 3)})
    lists = dict(
        synsets="tree.n.01:9\nyak.n.02:4\ncar.n.01: 5\n", train="3\n", val="VG_100K/1.jpg", test=""
    )
    assert with_lists(root, out, **lists) == 0
    document = converted(out, "val")
    assert [category["name"] for category in document["categories"]] == ["tree.n.01", "car.n.01"]
    assert [(item["image_id"], item["name"]) for item in document["annotations"]] == [
        (1, "car.n.01")
    ]
    assert "no list has them: 2" in remarks(out)
    assert with_lists(root, out, synsets="car.n.01 5") == 2
    assert "synsets.txt, line 1" in capsys.readouterr().err


def test_the_ten_commonest_training_predicates_become_edges(root, out):
    man, horse, bike = "man.n.01", "horse.n.01", "bicycle.n.01"
    facts = [fact(man, said, horse) for said in ("ON", " on ", "On  top of")] + [
        fact(man, "on", bike)
    ]
    facts += [fact(horse, f"verb {n}", bike) for n in range(12) for _ in range(2 if n > 2 else 1)]
    facts += [fact(man, "near", "no class")] * 9
    write(
        root,
        {image: [thing(man, horse, bike)] for image in (1, 2)},
        {1: facts, 2: [fact(man, "leaked", bike)] * 9},
    )
    (root / "relationship_alias.txt").write_text("on,on top of\n")
    assert with_lists(root, out, train="1", val="2", test="") == 0
    graph = build_graph([out / "annotations/instances_train.json"])
    forward = {kind for kind in graph.edge_types if "inverse" not in kind}
    assert forward == {"on", *(f"verb {n}" for n in range(3, 12))}
    assert links(graph, "on") == {(man, horse): 0.75, (man, bike): 0.25}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("objects.json", '[{"image_id": 1, "objects": [{"x": 1}]}]', "$[0].objects[0]"),
        ("objects.json", '[{"image_id": 1}, {"image_id": 1}]', "entry 1 repeats the image 1"),
        ("relationships.json", '[{"relationships": []}]', "entry 0 has no `image_id`"),
        ("image_data.json", '[{"image_id": 1, "wid', "truncated"),
    ],
)
def test_a_bad_record_is_named(root, out, capsys, name, text, message):
    write(root, {1: [thing("car.n.01")]})
    (root / name).write_text(text)
    assert prepare("vg", root, out) == 2
    error = capsys.readouterr().err
    assert name in error and message in error


def test_the_users_own_split_list_is_not_replaced(root, out):
    write(root, {1: [thing("cat.n.01")]})
    (out / "annotations").mkdir(parents=True)
    (out / "annotations/train.txt").write_text("mine")
    assert prepare("vg", root, out, "--min-count", 1) == 2
    assert (out / "annotations/train.txt").read_text() == "mine"
