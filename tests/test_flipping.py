import json

import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.registry import MODELS, init_default_scope
from mmengine.structures import InstanceData

from mmvisreason.config.loading import load_config
from mmvisreason.errors import InputError
from mmvisreason.flipping import add_flip, name_sides
from tests.runs import editing, log_of, planned, score, train

CLASSES = ["left arm", "head", "right arm"]


@pytest.fixture
def limbs(own_scenes):
    for split in ("train", "val"):
        with editing(own_scenes, split) as document:
            for category, name in zip(document["categories"], CLASSES, strict=True):
                category["name"] = name
    return own_scenes


def config(name="faster_rcnn_r50_ade", **options):
    return load_config(name, {"metainfo.classes": CLASSES, **options})


@pytest.mark.parametrize("swap", [True, False])
def test_labels_change_sides_exactly_when_the_image_does(limbs, swap):
    plan, _ = planned(limbs, dict(swap_sides=swap))
    assert any("A flip exchanges" in note for note in plan.summary) == swap
    dataset, seen = plan.datasets["train"], set()
    for index in list(range(len(dataset))) * 8:
        sample = dataset[index]["data_samples"]
        labels = [item["bbox_label"] for item in dataset.get_data_info(index)["instances"]]
        expected = [2 - label if sample.flip and swap else label for label in labels]
        assert sample.gt_instances.labels.tolist() == expected
        seen |= {(sample.flip, label) for label in labels}
    assert len(seen) == 6


def test_a_dumped_config_follows_new_classes():
    cfg = config()
    name_sides(cfg)
    flip = cfg.train_dataloader.dataset.pipeline[3]
    assert flip.sides == [[0, 2]]
    cfg.metainfo.classes = ["cat", "dog", "bird"]
    assert (name_sides(cfg), flip.sides) == ([], [])


def test_other_directions_are_ambiguous_for_classes_with_sides():
    upside_down = {"train_dataloader.dataset.pipeline.3.direction": ["horizontal", "vertical"]}
    with pytest.raises(InputError, match=r"pipeline\.3 .* 'left arm', 'right arm'"):
        name_sides(config(**upside_down))
    assert name_sides(config(**upside_down, swap_sides=False)) == []


def test_a_mirrors_right_arm_merges_with_the_left_arm():
    cfg = config()
    add_flip(cfg)
    assert cfg.tta_model.tta_cfg.max_per_img == 300
    init_default_scope("mmdet")
    with torch.device("meta"):
        model = MODELS.build(dict(cfg.tta_model, module=cfg.model))

    def view(flip, lefts, labels, scores):
        meta = dict(ori_shape=(50, 100), flip=flip, flip_direction="horizontal")
        boxes = torch.tensor([[left, 0.0, left + 10, 10] for left in lefts])
        found = InstanceData(bboxes=boxes, labels=torch.tensor(labels), scores=torch.tensor(scores))
        return DetDataSample(metainfo=meta, pred_instances=found)

    views = [view(False, [0], [0], [0.9]), view(True, [90, 50, 10], [2, 1, 0], [0.8, 0.7, 0.6])]
    merged = model.merge_preds([views])[0].pred_instances
    assert (merged.bboxes[:, 0].tolist(), merged.labels.tolist()) == ([0, 40, 80], [0, 1, 2])


def test_a_merger_that_knows_no_sides_is_refused():
    with pytest.raises(InputError, match=r"tta_model\.type is 'Own'"):
        add_flip(config(tta_model=dict(type="Own")))


@pytest.mark.slow
def test_train_and_test_know_the_sides(limbs, tmp_path):
    options = {
        "model.roi_head.mask_head": None,
        "model.roi_head.mask_roi_extractor": None,
        "test_evaluator.metric": "bbox",
    }
    train(limbs, tmp_path / "run", options, validate=False)
    assert "A flip exchanges the labels 'left arm and right arm'." in log_of(tmp_path / "run")
    checkpoint, labels = tmp_path / "run/epoch_2.pth", []
    for swap in (True, False):
        score(limbs, checkpoint, tmp_path / "test", options | dict(swap_sides=swap), tta=True)
        found = json.loads((tmp_path / "test/results.bbox.json").read_text())
        labels.append([item["category_id"] for item in found])
    assert labels[0] != labels[1]
