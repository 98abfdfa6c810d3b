import json
import re

import numpy as np
import pytest
from pycocotools import mask as mask_tools

from mmvisreason.coco.annotations import read_coco
from mmvisreason.coco.segmentations import parse_segmentation
from mmvisreason.errors import InputError
from mmvisreason.problems import collecting
from tests.runs import editing

TRAIN = "annotations/instances_train.json"


def contents(file):
    arrays = [file.sizes, file.image_of, file.category_of, file.boxes, file.areas, file.crowd]
    masks = list(map(file.segmentation, range(len(file.boxes))))
    return [
        file.names,
        file.image_ids,
        file.file_names,
        masks,
        *(array.tolist() for array in arrays),
    ]


def each(section, change):
    return lambda document: [change(record) for record in document[section]]


def as_type(kind, *keys):
    return lambda record: record.update({key: kind(record[key]) for key in keys})


def roboflow_parent(document):
    each("categories", lambda c: c.update(supercategory="disc"))(document)
    document["categories"].insert(0, dict(id=0, name="disc", supercategory="none"))


@pytest.mark.parametrize(
    "change",
    [
        each("annotations", lambda a: a.pop("area")),
        each("annotations", lambda a: a.update(area=0)),
        each("annotations", lambda a: a.pop("iscrowd")),
        each("annotations", lambda a: a.pop("id")),
        each("annotations", lambda a: a.update(iscrowd=False, attributes={"occluded": True})),
        each("annotations", as_type(str, "id", "image_id", "category_id", "area", "iscrowd")),
        each("annotations", as_type(float, "id", "image_id", "category_id", "iscrowd")),
        each("images", as_type(float, "id", "width", "height")),
        each("images", as_type(str, "id", "width", "height")),
        each("categories", lambda c: c.update(name=c["name"] + " ")),
        lambda document: document["categories"].reverse(),
        roboflow_parent,
        each("annotations", as_type(lambda value: f"{value}.0", "image_id", "category_id")),
        each("annotations", lambda a: a.update(bbox=list(map(str, a["bbox"])), iscrowd="false")),
        each(
            "annotations", lambda a: a.update(parts=[dict(id=1, bbox="?")], relations=[[1, "on"]])
        ),
        lambda d: each("images", lambda i: i.update(annotations=d["annotations"][::-1]))(d),
    ],
)
def test_what_labelling_tools_write_reads_as_the_clean_file(scenes, own_scenes, change):
    with editing(own_scenes, "train") as document:
        change(document)
    assert contents(read_coco(own_scenes / TRAIN)) == contents(read_coco(scenes / TRAIN))


def test_a_byte_order_mark_and_windows_line_ends_make_no_difference(scenes, tmp_path):
    path = tmp_path / "windows.json"
    path.write_text((scenes / TRAIN).read_text(), encoding="utf-8-sig", newline="\r\n")
    assert contents(read_coco(path)) == contents(read_coco(scenes / TRAIN))


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        (
            "annotations",
            dict(id=1),
            r"id 1 is on annotations\[0\] \(image 00001.png\) and annotations\[2\]",
        ),
        ("annotations", dict(image_id=99), r"annotations\[2\] has image_id 99"),
        ("annotations", dict(category_id=0), r"annotations\[2\] has category_id 0"),
        ("annotations", dict(bbox=[1, 2, 3]), r"annotations\[2\]\.bbox"),
        ("annotations", dict(bbox=[9, 9, -3, 4]), r"annotations\[2\].*no negative side"),
        ("annotations", dict(bbox=[9, 9, "nan", 4]), r"annotations\[2\].*nan"),
        ("annotations", dict(bbox=[]), r"annotations\[2\]\.bbox"),
        ("annotations", dict(iscrowd="no"), r"annotations\[2\]\.iscrowd"),
        ("annotations", dict(category_id=None), r"annotations\[2\]\.category_id"),
        ("images", dict(height=10**30), r"images\[2\]\.height"),
        ("images", dict(height=96.5), r"images\[2\]\.height"),
        ("images", dict(file_name=None), r"images\[2\]\.file_name"),
        ("categories", dict(name=None), r"categories\[2\]\.name"),
        ("categories", dict(name=" "), "category 3 has no name"),
        ("categories", dict(id="1"), r"id 1 is on categories\[0\] and categories\[2\]"),
        ("images", dict(id=1), r"id 1 is on images\[0\] and images\[2\]"),
        ("images", dict(width=0), r"images\[2\]\.width"),
        ("categories", dict(name="disc"), "'disc' has the ids 1, 3"),
    ],
)
def test_a_bad_record_is_named(own_scenes, section, change, message):
    with editing(own_scenes, "train") as document:
        document[section][2].update(change)
    with pytest.raises(InputError, match=rf"instances_train\.json.*{message}"):
        read_coco(own_scenes / TRAIN)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(scenes, tmp_path, encoding):
    path = tmp_path / "notepad.json"
    path.write_text((scenes / TRAIN).read_text().replace("star", "étoile"), encoding=encoding)
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_coco(path)


@pytest.mark.parametrize("seed", range(10))
def test_bad_records_are_all_listed_and_leave_the_others_whole(own_scenes, monkeypatch, seed):
    monkeypatch.setattr("mmvisreason.coco.sections._AT_ONCE", 1 + seed)
    rng = np.random.default_rng(seed)
    with editing(own_scenes, "train") as document:
        objects = document["annotations"]
        broken = rng.choice(len(objects), 6, replace=False).tolist()
        ways = [dict(bbox=None), dict(image_id=99), dict(category_id="x"), dict(area=[])]
        for at in broken:
            objects[at].update(ways[rng.integers(len(ways))])
        del document["images"][0]["width"]
    with collecting() as problems:
        file = read_coco(own_scenes / TRAIN)
    listed = [re.match(r"\w+\[\d+\]", record)[0] for p in problems for record in p.records]
    assert sorted(listed) == sorted(["images[0]", *(f"annotations[{at}]" for at in broken)])
    kept = [at for at, a in enumerate(objects) if at not in broken and a["image_id"] != 1]
    assert len(file.boxes) == len(kept)
    for item, at in enumerate(kept):
        assert file.describe(item) == f"annotations[{at}] (image {objects[at]['image_id']:05}.png)"
        assert file.segmentation(item) == objects[at]["segmentation"]


@pytest.mark.parametrize("seed", range(20))
def test_run_lengths_are_accepted_only_on_their_own_image(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, 300, 2).tolist()
    mask = np.asfortranarray(rng.random((height, width)) < rng.choice([0, 0.001, 0.5, 1]))
    counts = mask_tools.encode(mask)["counts"].decode()
    assert parse_segmentation(json.dumps(dict(size=[height, width], counts=counts)), height, width)
    with pytest.raises(ValueError, match="do not add up"):
        parse_segmentation(
            json.dumps(dict(size=[height, width + 1], counts=counts)), height, width + 1
        )
