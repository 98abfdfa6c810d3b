from dataclasses import FrozenInstanceError

import pytest
import torch
from mmengine.registry import MODELS
from torch.nn import Sequential

from mmvisreason import apis
from mmvisreason.config.loading import load_config
from mmvisreason.config.nodes import lookup
from mmvisreason.errors import InputError
from mmvisreason.models.rcnn import BatchedRoIHead
from tests.fine_grained import write_digits
from tests.runs import CONFIG, log_of, planned, write_config


@MODELS.register_module(force=True)
class OwnRoIHead(BatchedRoIHead):
    pass


def test_nothing_changes_a_plan_or_the_config_that_it_was_made_from(scenes):
    given = load_config(CONFIG)
    before = given.to_dict()
    plan, cfg = planned(scenes, config=given, epochs=2, image_size=64)
    assert given.to_dict() == before
    cfg.model.backbone.depth = 50
    assert plan.config().model.backbone.depth == 14
    with pytest.raises(FrozenInstanceError):
        plan.precision = "fp16"


def test_a_planned_config_plans_as_itself(scenes):
    options = {"optim_wrapper.accumulative_counts": 2}
    _, cfg = planned(scenes, options, epochs=3, batch_size=2, lr=0.01, image_size=64)
    assert planned(None, config=cfg)[1].to_dict() == cfg.to_dict()


@pytest.mark.runs
def test_a_run_starts_by_printing_its_plan(trained):
    first, *lines = log_of(trained).partition("Training on ")[2].splitlines()[:10]
    assert first.startswith("cpu in ") and "(1 device): detection" in first
    assert [" ".join(line.split()).partition(" in /")[0] for line in lines] == [
        "Train data 8 images",
        "Val data 5 images",
        "Classes 3: 'disc', 'triangle', 'star'",
        "Image size train 128×96, val 128×96",
        "First weights random weights",
        "Batch 1 ranks × 2 images × 1 accumulated = 2",
        "Learning rate 0.003",
        "Schedule warm-up for 3 steps; CosineAnnealingLR",
        "Length 3 epochs of 4 steps, 12 in all",
    ]


@pytest.mark.parametrize(
    ("name", "option", "key", "width"),
    [
        ("rla14_cifar10_small", {"model.backbone.hidden_channels": 8}, "head.in_channels", 72),
        ("acnet_vgg16_cub", {"model.backbone.base_channels": 4}, "head.in_channels", 32),
        ("vsram_mnist", {"model.backbone.channels": 24}, "feature_channels", 24),
        ("acnet_r18_cub_small", {"model.backbone.base_channels": 16}, "head.in_channels", 128),
    ],
)
def test_a_classifiers_width_follows_its_backbone(tmp_path, name, option, key, width):
    plan, cfg = planned(write_digits(tmp_path), option, name)
    assert lookup(cfg.model, key) == width
    model = apis.init_model(load_config(name, option)) if "r18" not in name else plan.model()
    assert model(torch.zeros(1, 1 if "mnist" in name else 3, 32, 32)).shape[0] == 1
    with pytest.raises(InputError, match=f"{key} is 7, but it is given {width}"):
        planned(tmp_path, option | {f"model.{key}": 7}, name)


def test_a_detectors_widths_follow_its_backbone_and_neck(scenes):
    _, cfg = planned(scenes, {"model.backbone.base_channels": 4, "model.neck.out_channels": 8})
    assert cfg.model.neck.in_channels == [16, 32, 64, 128]
    assert cfg.model.roi_head.mask_head.in_channels == cfg.model.rpn_head.in_channels == 8
    assert cfg.model.roi_head.bbox_roi_extractor.out_channels == 8


def test_a_classifiers_neck_may_be_a_list():
    options = {"model.neck": [dict(type="GlobalAveragePooling")]}
    assert isinstance(
        apis.init_model(load_config("aognet_cifar10_small", options)).neck, Sequential
    )


def test_a_linear_probe_must_be_given_its_weights(scenes):
    """mmpretrain's recipes for it leave the checkpoint empty."""
    empty = dict(_delete_=True, type="Pretrained", checkpoint="")
    options = {"model.backbone.frozen_stages": 4, "model.backbone.init_cfg": empty}
    with pytest.raises(InputError, match="names no weights"):
        planned(scenes, options)
    plan, cfg = planned(scenes, options, pretrained="none")
    assert plan.start.from_scratch and cfg.model.backbone.init_cfg is None


def test_a_subclass_of_our_roi_head_keeps_rle_masks(scenes):
    _, cfg = planned(scenes, {"model.roi_head.type": "OwnRoIHead"})
    assert cfg.model.test_cfg.rcnn.mask_format == "rle"


def test_mmpretrains_top_level_preprocessor_reaches_a_predicting_model(tmp_path):
    config = write_config(tmp_path, "", "mmpretrain::resnet/resnet18_8xb16_cifar10.py")
    mean = apis.init_model(config).data_preprocessor.mean
    assert mean.flatten().tolist() == pytest.approx([125.307, 122.961, 113.8575])


@pytest.mark.runs
def test_predict_refuses_an_option_that_a_checkpoints_config_lacks(trained):
    with pytest.raises(InputError, match=r"`val_dataloader\.batch_size` would have no effect"):
        apis.Inferencer(trained / "epoch_3.pth", cfg_options={"val_dataloader.batch_size": 2})
