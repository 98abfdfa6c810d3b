import unicodedata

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
        assert ours.pipeline_input(index) == stock.get_data_info(index)


def test_labels_follow_the_classes_and_not_the_file(scenes):
    def names(data):
        records = map(data.get_data_info, range(len(data)))
        return [data.metainfo["classes"][i["bbox_label"]] for r in records for i in r["instances"]]

    reordered = dataset(scenes, metainfo=dict(classes=["star", "disc", "triangle"]))
    assert names(reordered) == names(dataset(scenes))
    subset = dataset(scenes, metainfo=dict(classes=["star"]))
    assert names(subset) == [name for name in names(reordered) if name == "star"]


def test_boxes_without_masks_do_not_train_a_mask_head(own_scenes):
    with editing(own_scenes, "train") as document:
        document["annotations"][4]["segmentation"] = []
    assert len(dataset(own_scenes, pipeline=[LoadAnnotations()])) == 8
    with pytest.raises(InputError, match=r"no `segmentation`: annotations\[4\]"):
        dataset(own_scenes, pipeline=[LoadAnnotations(with_mask=True)])


def as_centres(item):
    x, y, width, height = item["bbox"]
    item["bbox"] = [x + width / 2, y + height / 2, width, height]


def as_corners(item):
    x, y, width, height = item["bbox"]
    item["bbox"] = [x, y, x + width, y + height]


def scaled(factor):
    return lambda item: item.update(bbox=[value * factor for value in item["bbox"]])


def with_mask(mask):
    return lambda item: item.update(segmentation=mask)


@pytest.mark.parametrize("test_mode", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (scaled(1 / 128), "seem to be fractions"),
        (as_corners, r"seem to be \[x1, y1, x2, y2\]"),
        (as_centres, r"seem to be \[centre x"),
        (scaled(0.3), "most masks lie elsewhere"),
        (scaled(0), "no box can be used"),
        (lambda item: item.update(iscrowd=1), "every object has `iscrowd` 1"),
        (lambda item: item.update(segmentation=[item["bbox"]]), "no polygon of three points"),
        (with_mask([[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]]), "most masks lie elsewhere"),
        (with_mask([[1, 2], [9, 2], [9, 9]]), "no polygon of three points"),
        (with_mask([1, 2, 9, 2, 9, 9]), "neither a list of polygons nor an RLE"),
        (with_mask([[1, 2, 3, 4, 5, 6, 7]]), "odd number"),
        (with_mask([[0, 0, 9, 9, 1e12, 0]]), "far outside"),
        (with_mask(dict(size=[128, 96], counts=[128 * 96])), r"has size \[128, 96\]"),
    ],
)
def test_another_tools_convention_is_refused(own_scenes, change, message, test_mode):
    with editing(own_scenes, "train") as document:
        for item in document["annotations"]:
            change(item)
    with pytest.raises(InputError, match=message):
        dataset(own_scenes, pipeline=[LoadAnnotations(with_mask=True)], test_mode=test_mode)


def test_boxes_that_reach_past_the_border_are_cocos_all_the_same(own_scenes):
    with editing(own_scenes, "train") as document:
        for item in document["annotations"]:
            x, y, width, height = item["bbox"]
            item["bbox"] = [x - width, y - height, 3 * width, 3 * height]
    assert dataset(own_scenes).usable.all()


@pytest.mark.parametrize(
    ("written", "on_disk"),
    [
        ("día 1\\café 2.png", "día 1/café 2.png"),
        ("día/café.png", unicodedata.normalize("NFD", "día/café.png")),
        ("Cam/IMG_1.PNG", "cam/img_1.png"),
        (".\\a.png", "a.png"),
    ],
)
def test_file_names_from_other_systems(own_scenes, written, on_disk):
    target = own_scenes / "train" / on_disk
    target.parent.mkdir(exist_ok=True)
    (own_scenes / "train/00001.png").rename(target)
    with editing(own_scenes, "train") as document:
        document["images"][0]["file_name"] = written
    assert target.samefile(dataset(own_scenes, test_mode=True).get_data_info(0)["img_path"])


def test_a_name_never_stands_for_another_records_file(own_scenes):
    with editing(own_scenes, "train") as document:
        document["images"][0]["file_name"] = "00002.PNG"
    with pytest.raises(InputError, match=r"00002\.PNG is missing"):
        dataset(own_scenes, test_mode=True)


def test_paths_of_the_labellers_machine_are_named(own_scenes):
    with editing(own_scenes, "train") as document:
        for image in document["images"]:
            image["file_name"] = "C:\\photos\\" + image["file_name"]
    with pytest.raises(InputError, match=r"C:/photos/00001\.png is missing.*relative to it"):
        dataset(own_scenes)


def test_the_stated_limits(own_scenes):
    with editing(own_scenes, "train") as document:
        one = dict(image_id=1, category_id=1, bbox=[1, 1, 9, 9])
        document["annotations"] = [one] * 10_000
        document["images"][1].update(height=10_000, width=15_000)
    assert len(dataset(own_scenes).get_data_info(0)["instances"]) == 10_000
    with editing(own_scenes, "train") as document:
        document["annotations"].append(one)
    with pytest.raises(InputError, match=r"limit of 10,000 objects: 00001\.png has 10001"):
        dataset(own_scenes)
    with editing(own_scenes, "train") as document:
        document["images"][1]["width"] += 1
    with pytest.raises(InputError, match=r"limit of 150 megapixels: 00002\.png"):
        dataset(own_scenes)
