import json
import re

import pytest
import torch

from mmvisreason.errors import InputError
from tests.runs import editing, load, log_of, score, train, weights

pytestmark = pytest.mark.runs

THREE = {"train_cfg.max_epochs": 3}


def test_the_work_directory(trained):
    assert (trained / "last_checkpoint").read_text() == str(trained / "epoch_3.pth")
    meta = load(trained / "epoch_3.pth")["meta"]
    assert meta["format_version"] == 1
    assert meta["dataset_meta"]["classes"] == ["disc", "triangle", "star"]
    assert meta["started_from"] == "random weights"
    assert meta["resolved_config"]["model"]["backbone"]["depth"] == 14
    assert "coco/segm_mAP/star" in json.loads((trained / "metrics.json").read_text())
    (scalars,) = trained.glob("*/vis_data/scalars.json")
    assert json.loads(scalars.read_text().splitlines()[0])["loss_mask"] > 0
    assert "eta: " in log_of(trained)


def test_an_earlier_run_is_protected(scenes, trained):
    with pytest.raises(InputError, match=r"epoch_3\.pth.*--resume.*--work-dir"):
        train(scenes, trained)


def test_fine_tuning_on_other_classes_renews_only_the_class_layers(scenes, trained, tmp_path):
    options = {"load_from": str(trained / "epoch_3.pth"), "metainfo.classes": ["star"]}
    train(scenes, tmp_path, options, max_iters=1, validate=False)
    assert "6 tensors start untrained" in log_of(tmp_path)


def test_resuming_with_another_batch_keeps_the_share_done(scenes, trained, tmp_path):
    options = THREE | {"train_dataloader.batch_size": 4}
    train(scenes, tmp_path, options, resume=str(trained / "epoch_2.pth"), validate=False)
    assert "Continuing after step 4 of 6" in log_of(tmp_path)


def test_a_recipe_in_steps(scenes, tmp_path):
    loop = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=6, val_interval=5)
    saving = dict(by_epoch=False, interval=2, max_keep_ckpts=2, save_best="auto")
    options = {"train_cfg": loop, "default_hooks.checkpoint": saving, "param_scheduler": []}
    train(scenes, tmp_path, options | {"default_hooks.checkpoint.max_keep_ckpts": 2})
    assert sorted(p.name for p in tmp_path.glob("*.pth")) == [
        "best.pth",
        "iter_4.pth",
        "iter_6.pth",
    ]
    assert log_of(tmp_path).count("COCO bbox") == 2


def test_random_weights_are_never_frozen(scenes, tmp_path):
    options = {"model.backbone.frozen_stages": 1, "model.backbone.norm_eval": True}
    with pytest.raises(InputError, match="names no weights"):
        train(scenes, tmp_path, options)
    train(scenes, tmp_path, options, pretrained="none", max_iters=1, validate=False)
    assert weights(tmp_path / "iter_1.pth")["backbone.bn1.running_mean"].any()


def test_the_score_ignores_the_order_and_ids_of_the_categories(own_scenes, trained, tmp_path):
    expected = json.loads((trained / "metrics.json").read_text())
    assert expected["coco/bbox_AR@100"] > 0
    with editing(own_scenes, "val") as document:
        document["categories"].reverse()
        for section, key in [("categories", "id"), ("annotations", "category_id")]:
            for record in document[section]:
                record[key] = 50 - record[key]
    assert score(own_scenes, trained / "epoch_3.pth", tmp_path) == pytest.approx(expected)


def test_averaged_weights_survive_a_resume_and_are_what_is_tested(scenes, tmp_path):
    options = {"custom_hooks": [dict(type="EMAHook", momentum=0.5)]}
    expected = train(scenes, tmp_path / "whole", options)
    train(scenes, tmp_path / "parts", options, max_iters=3, validate=False)
    train(scenes, tmp_path / "parts", options, resume="auto", validate=False)
    whole, parts = (tmp_path / name / "epoch_2.pth" for name in ("whole", "parts"))
    torch.testing.assert_close(weights(parts), weights(whole), rtol=0, atol=0)
    assert score(scenes, parts, tmp_path / "test", options) == expected


def test_what_is_filled_in_or_left_out_is_in_the_log(own_scenes, tmp_path):
    with editing(own_scenes, "train") as document:
        del document["annotations"][0]["area"], document["annotations"][1]["iscrowd"]
        document["annotations"][2]["bbox"][2] = 0
    train(own_scenes, tmp_path, {"metainfo.classes": ["star", "disc"]}, max_iters=1)
    for remark in ("1 objects have no `area`", "no `iscrowd`", "skipping 1 boxes", "of 'triangle'"):
        assert remark in log_of(tmp_path)


def test_mmdets_roi_head_trains_in_our_detector_in_bf16(scenes, tmp_path):
    options = {"model.roi_head.type": "StandardRoIHead"}
    assert "coco/segm_mAP" in train(scenes, tmp_path, options, precision="bf16", max_iters=1)


def test_early_stopping_saves_the_run(scenes, tmp_path):
    stopping = dict(type="EarlyStoppingHook", monitor="coco/bbox_mAP", stopping_threshold=-1)
    options = {"default_hooks.checkpoint.interval": 5, "train_cfg.val_interval": 1}
    train(scenes, tmp_path, options | {"custom_hooks": [stopping]})
    assert sorted(path.name for path in tmp_path.glob("*.pth")) == ["best.pth", "epoch_1.pth"]


def test_pretrained_weights_for_the_whole_model_count_as_load_from(scenes, trained, tmp_path):
    options = {"model.init_cfg": dict(type="Pretrained", checkpoint=str(trained / "epoch_3.pth"))}
    train(scenes, tmp_path, options, max_iters=1, validate=False)
    assert "loaded 147 of 147 tensors" in log_of(tmp_path)


def test_the_last_step_and_slow_steps_are_logged(scenes, tmp_path, monkeypatch):
    train(scenes, tmp_path / "quick", max_iters=3, validate=False)
    (line,) = [line for line in log_of(tmp_path / "quick").splitlines() if "Epoch(train)" in line]
    assert re.search(r"\[3/4\].*eta: 0:00:00.*loss_mask", line)
    monkeypatch.setattr("mmvisreason.engine.progress._LONGEST_SILENCE", 0)
    train(scenes, tmp_path / "slow", max_iters=3)
    assert log_of(tmp_path / "slow").count(" loss_mask: ") == 3
    assert "[2/5]" in log_of(tmp_path / "slow")


def test_runs_that_name_one_visualizer_each_write_into_their_own_folder(scenes, tmp_path):
    backends = [dict(type="LocalVisBackend")]
    options = {"visualizer": dict(type="DetLocalVisualizer", name="mine", vis_backends=backends)}
    for name in ("first", "second"):
        train(scenes, tmp_path / name, options, max_iters=1, validate=False)
    for name in ("first", "second"):
        (scalars,) = tmp_path.glob(f"{name}/*/vis_data/scalars.json")
        assert len(scalars.read_text().splitlines()) == 1
