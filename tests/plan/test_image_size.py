import json

import numpy as np
import pytest
from mmengine.registry import init_default_scope

from mmvisreason import apis
from mmvisreason.config.loading import read_settings
from mmvisreason.errors import InputError
from mmvisreason.inference.preprocessing import Loader
from mmvisreason.plan.image_size import plan_pipelines
from tests.runs import CONFIG, metrics, planned, score, train, write_config

LOAD, PACK = dict(type="LoadImageFromFile"), dict(type="PackDetInputs")
LARGER = {
    "train_dataloader.dataset.pipeline.2.scale": (256, 192),
    "val_dataloader.dataset.pipeline.1.scale": (256, 192),
}


def sized(config, size, options=None):
    settings = read_settings(config).with_options(options)
    plan_pipelines(settings, size, None)
    return settings.cfg


def seen(cfg, split, shape):
    """Return the height and width that the network gets of a blank image."""
    init_default_scope(cfg.default_scope)
    loader = Loader(cfg[f"{split}_dataloader"].dataset.pipeline)
    return loader((0, np.zeros((*shape, 3), np.uint8)), None).shape


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mask_rcnn_rla50_coco", (72, 96)),
        ("ivr_r50_coco", (72, 96)),
        ("rla50_in1k", (96, 96)),
        ("acnet_r50_cub", (96, 96)),
        ("aognet1m_cifar100", (96, 96)),
    ],
)
def test_the_flag_sets_the_side_in_every_pipeline(name, expected):
    cfg = sized(name, 96)
    assert [seen(cfg, split, (480, 640)) for split in ("train", "val", "test")] == [expected] * 3


def test_it_keeps_the_proportions_of_crops_and_scale_jitter(tmp_path):
    assert sized("rla50_in1k", 448).val_dataloader.dataset.pipeline[1].scale == 512
    jitter = write_config(tmp_path, "", "mmdet::retinanet/retinanet_r50_fpn_ms-640-800-3x_coco.py")
    steps = sized(jitter, 500).train_dataloader.dataset.dataset.pipeline
    assert steps[2].scale == [(400, 400), (500, 500)]
    rtmdet = sized(write_config(tmp_path, "", "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py"), 300)
    assert seen(rtmdet, "test", (480, 640)) == (320, 320)
    assert rtmdet.custom_hooks[1].switch_pipeline[3].crop_size == (300, 300)


def test_it_is_refused_where_nothing_resizes():
    with pytest.raises(InputError, match="needs a Resize step in val_dataloader"):
        sized(
            CONFIG, 64, {"val_dataloader.dataset.pipeline": [LOAD, PACK], "test_dataloader": None}
        )


def test_the_test_pipeline_follows_validation_unless_it_is_set_too():
    assert seen(sized(CONFIG, None, LARGER), "test", (96, 128)) == (192, 256)
    as_before = {"test_dataloader.dataset.pipeline.1.scale": (128, 96)}
    assert seen(sized(CONFIG, None, LARGER | as_before), "test", (96, 128)) == (96, 128)


@pytest.mark.runs
@pytest.mark.parametrize(("options", "size"), [(LARGER, None), ({}, 256)])
def test_test_and_predict_see_what_validation_saw(scenes, trained, tmp_path, options, size):
    start = {"load_from": str(trained / "epoch_3.pth")}
    train(scenes, tmp_path, options | start, max_iters=1, image_size=size)
    checkpoint, validation = tmp_path / "iter_1.pth", metrics(tmp_path)
    apis.export(checkpoint, tmp_path / "model.safetensors")
    for file in (checkpoint, tmp_path / "model.safetensors"):
        assert score(scenes, file, tmp_path / "test") == validation
    boxes = json.loads((tmp_path / "test/results.bbox.json").read_text())
    (found,) = apis.Inferencer(checkpoint)(scenes / "val/00001.png")
    assert found.scores.tolist() == [box["score"] for box in boxes if box["image_id"] == 1]
    assert score(scenes, checkpoint, tmp_path / "test", image_size=128) != validation
    (small,) = apis.Inferencer(checkpoint, image_size=128)(scenes / "val/00001.png")
    assert small.scores.tolist() != found.scores.tolist()


@pytest.mark.runs
def test_two_resizes_give_the_boxes_of_one(scenes, trained, tmp_path):
    """The second resize leaves the pixels alone, and mmdet would take its factor for the whole."""
    resize = dict(type="Resize", scale=(256, 192), keep_ratio=True)
    checkpoint, results = trained / "epoch_3.pth", []
    for steps in ([resize], [resize, resize]):
        options = {"test_dataloader.dataset.pipeline": [LOAD, *steps, PACK]}
        score(scenes, checkpoint, tmp_path, options)
        (found,) = apis.Inferencer(checkpoint, cfg_options=options)(scenes / "val/00001.png")
        files = [(tmp_path / f"results.{kind}.json").read_text() for kind in ("bbox", "segm")]
        results.append([found.to_dict(), *files])
    assert results[0] == results[1]
    assert results[0][0]["bboxes"]


@pytest.mark.parametrize(
    "steps",
    [
        [dict(type="CenterCrop", crop_size=32)],
        [dict(type="Rotate")],
        [dict(type="RandomApply", transforms=[dict(type="TranslateX")])],
        [dict(type="Resize", scale=(64, 48)), dict(type="FixScaleResize", scale=(32, 24))],
    ],
)
def test_geometry_that_cannot_be_undone_is_refused(scenes, steps):
    pipeline = [LOAD, *steps, PACK]
    with pytest.raises(InputError, match=r"val_dataloader.* boxes cannot be put back"):
        planned(scenes, {"val_dataloader.dataset.pipeline": pipeline})
    with pytest.raises(InputError, match=r"test_dataloader.* boxes cannot be put back"):
        apis.init_model(sized(CONFIG, None, {"test_dataloader.dataset.pipeline": pipeline}))
