import cv2
import numpy as np
import pytest
from mmdet.datasets import CocoDataset as Stock
from mmdet.datasets.transforms import LoadAnnotations

from mmvisreason.datasets import CocoDataset
from mmvisreason.errors import InputError
from tests.runs import editing


def dataset(root, **options):
    return CocoDataset(
        data_root=str(root),
        ann_file="annotations/instances_train.json",
        data_prefix=dict(img="train"),
        **options,
    )


def test_records_equal_mmdets_on_real_data(shared):
    options = dict(
        data_root=str(shared / "data/coco_mini"),
        ann_file="annotations/instances_train2017.json",
        data_prefix=dict(img="train2017/"),
        filter_cfg=dict(filter_empty_gt=True, min_size=32),
        pipeline=[LoadAnnotations(with_mask=True)],
    )
    ours, stock = CocoDataset(**options), Stock(**options)
    assert ours.metainfo["classes"] == stock.metainfo["classes"]
    assert len(ours) == len(stock) == 256
    for index in range(len(ours)):
        assert ours.get_data_info(index) == stock.get_data_info(index)


def test_labels_follow_the_classes_and_not_the_file(scenes):
    def names(data):
        records = map(data.get_data_info, range(len(data)))
        return [data.metainfo["classes"][i["bbox_label"]] for r in records for i in r["instances"]]

    reordered = dataset(scenes, metainfo=dict(classes=["star", "disc", "triangle"]))
    assert names(reordered) == names(dataset(scenes))
    subset = dataset(scenes, metainfo=dict(classes=["star"]))
    assert names(subset) == [name for name in names(reordered) if name == "star"]


def test_missing_images_are_listed_as_it_loads(own_scenes):
    (own_scenes / "train/00003.png").unlink()
    with pytest.raises(InputError, match=r"1 of its 8 images are missing.*00003\.png"):
        dataset(own_scenes)


def test_boxes_without_masks_do_not_train_a_mask_head(own_scenes):
    with editing(own_scenes, "train") as document:
        document["annotations"][4]["segmentation"] = []
    assert len(dataset(own_scenes, pipeline=[LoadAnnotations()])) == 8
    with pytest.raises(InputError, match=r"annotations\[4\].*no `segmentation`"):
        dataset(own_scenes, pipeline=[LoadAnnotations(with_mask=True)])


def test_boxes_in_fractions_of_the_image_are_refused(own_scenes):
    with editing(own_scenes, "train") as document:
        for item in document["annotations"]:
            item["bbox"] = [value / 128 for value in item["bbox"]]
    with pytest.raises(InputError, match="in pixels"):
        dataset(own_scenes)


def test_a_turned_or_damaged_image_is_named(own_scenes):
    cv2.imwrite(str(own_scenes / "train/00001.png"), np.zeros((128, 96, 3), np.uint8))
    (own_scenes / "train/00002.png").write_bytes(b"")
    data = dataset(own_scenes, pipeline=[dict(type="LoadImageFromFile")])
    with pytest.raises(InputError, match=r"00001\.png has height and width \(128, 96\).*EXIF"):
        data[0]
    with pytest.raises(InputError, match=r"00002\.png is empty, damaged"):
        data[1]


def test_boxes_written_as_polygons_are_refused(own_scenes):
    with editing(own_scenes, "train") as document:
        for item in document["annotations"]:
            item["segmentation"] = [item["bbox"]]
    with pytest.raises(InputError, match="no polygon of three points"):
        dataset(own_scenes, pipeline=[LoadAnnotations(with_mask=True)])
