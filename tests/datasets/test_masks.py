import copy
import json
import pickle

import numpy as np
import pytest
from mmdet.datasets import transforms
from pycocotools import mask as coco_mask

from mmvisreason.datasets.transforms import LoadInstances
from mmvisreason.errors import InputError


def record(masks, height=60, width=80):
    instances = [dict(bbox=[5, 5, 50, 50], bbox_label=0, ignore_flag=0, mask=m) for m in masks]
    shape = (height, width)
    image = np.zeros((*shape, 3), np.uint8)
    return dict(img=image, img_path="a.jpg", ori_shape=shape, img_shape=shape, instances=instances)


def every_encoding():
    noise = np.asfortranarray(np.random.default_rng(0).random((60, 80)) < 0.3, np.uint8)
    return [
        [[5, 5, 50.5, 9, 30, 50], [20, 20, 90, 25, 70, 70]],
        [[1, 2, 3, 4]],
        dict(size=[60, 80], counts=coco_mask.encode(noise)["counts"].decode()),
        dict(size=[60, 80], counts=[0, 10, 700, 1500, 2590]),
    ]


def load_both(data, steps):
    results = []
    for load in (LoadInstances, transforms.LoadAnnotations):
        np.random.seed(0)
        result = copy.deepcopy(data)
        for step in [load(with_mask=True), *steps, transforms.PackDetInputs()]:
            result = step(result)
        results.append(pickle.loads(pickle.dumps(result["data_samples"])).gt_instances.masks)
    return results


def usual_steps():
    return [transforms.Resize(scale=(1333, 800), keep_ratio=True), transforms.RandomFlip(prob=1.0)]


@pytest.mark.parametrize("masks", [every_encoding(), []])
def test_the_usual_pipeline_draws_nothing_and_equals_stock(masks):
    ours, stock = load_both(record(masks), usual_steps())
    assert not ours.rasterised
    assert np.array_equal(ours.masks, stock.masks)


@pytest.mark.parametrize(
    "step",
    [
        transforms.RandomCrop((40, 40), recompute_bbox=True),
        transforms.Pad(size_divisor=32),
        transforms.Rotate(level=8),
        transforms.Expand(prob=1),
        transforms.RandomErasing(n_patches=3, ratio=0.3),
        transforms.FilterAnnotations(by_mask=True, min_gt_mask_area=1450),
    ],
    ids=lambda step: type(step).__name__,
)
def test_other_transforms_equal_stock(step):
    ours, stock = load_both(record(every_encoding()), [step, transforms.RandomFlip(prob=1.0)])
    assert len(stock)
    assert np.array_equal(ours.masks, stock.masks)


def test_real_annotations_equal_stock(shared):
    coco = json.loads((shared / "data/coco_mini/annotations/instances_val2017.json").read_text())
    for image in coco["images"][:8]:
        masks = [a["segmentation"] for a in coco["annotations"] if a["image_id"] == image["id"]]
        ours, stock = load_both(record(masks, image["height"], image["width"]), usual_steps())
        assert np.array_equal(ours.masks, stock.masks)


def test_an_rle_of_another_size_names_the_image():
    with pytest.raises(InputError, match=r"a\.jpg .* \[80, 60\]"):
        LoadInstances(with_mask=True)(record([dict(size=[80, 60], counts=[4800])]))
