import json

import numpy as np
import pytest
from pycocotools import mask as mask_tools

from mmvisreason.coco.annotations import read_coco
from mmvisreason.coco.segmentations import parse_segmentation
from mmvisreason.errors import InputError
from tests.runs import editing

TRAIN = "annotations/instances_train.json"


def contents(file):
    arrays = [file.sizes, file.image_of, file.category_of, file.boxes, file.areas, file.crowd]
    return [file.names, file.image_ids, file.file_names, *(array.tolist() for array in arrays)]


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
        ("annotations", dict(area=None, segmentation=[[1, 2, 3, 4, 5, 6, 7]]), "odd number"),
        ("annotations", dict(area=None, segmentation=[[0, 0, 9, 9, 1e12, 0]]), "far outside"),
        ("images", dict(id=1), "`images` repeats the ids 1"),
        ("images", dict(width=0), r"images\[2\]\.width"),
        ("categories", dict(name="disc"), "repeats the names 'disc'"),
    ],
)
def test_a_bad_record_is_named(own_scenes, section, change, message):
    with editing(own_scenes, "train") as document:
        document[section][2].update(change)
    with pytest.raises(InputError, match=rf"instances_train\.json.*{message}"):
        read_coco(own_scenes / TRAIN)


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
