import json
import re
import shutil

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmvisreason.errors import InputError, RunError
from tests.runs import editing, load, log_of, score, train

THREE = {"train_cfg.max_epochs": 3}


@HOOKS.register_module(force=True)
class SpoilHook(Hook):
    """Makes one bias NaN before or after a step."""

    def __init__(self, step, when):
        self.step = step
        setattr(self, when, self.spoil)

    def spoil(self, runner, **_):
        if runner.iter + 1 == self.step:
            runner.network.roi_head.mask_head.conv_logits.bias.data.fill_(torch.nan)


def weights(path):
    return load(path)["state_dict"]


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


@pytest.mark.parametrize("optimizer", [{}, dict(_delete_=True, type="SGD", lr=0.01, momentum=0.9)])
def test_a_run_resumed_mid_epoch_equals_an_unbroken_one(scenes, tmp_path, optimizer):
    options = {"optim_wrapper.optimizer": optimizer}
    train(scenes, tmp_path / "whole", options, validate=False)
    train(scenes, tmp_path / "parts", options, max_iters=3)
    assert load(tmp_path / "parts/iter_3.pth")["meta"]["iter"] == 3
    moved = shutil.move(tmp_path / "parts", tmp_path / "moved")
    options |= {"randomness.seed": None, "train_dataloader.num_workers": 1}
    train(scenes, moved, options, resume="auto", validate=False)
    expected = weights(tmp_path / "whole/epoch_2.pth")
    torch.testing.assert_close(weights(moved / "epoch_2.pth"), expected, rtol=0, atol=0)


def test_resume_starts_from_load_from_and_then_from_the_work_directory(scenes, trained, tmp_path):
    options = {"load_from": str(trained / "epoch_3.pth"), "resume": True}
    train(scenes, tmp_path, options, max_iters=1, validate=False)
    key = "rpn_head.rpn_conv.weight"
    start = weights(trained / "epoch_3.pth")[key]
    torch.testing.assert_close(weights(tmp_path / "iter_1.pth")[key], start, atol=1e-4, rtol=0)
    assert "Starting from the model in" in log_of(tmp_path)
    train(scenes, tmp_path, options, max_iters=2, validate=False)
    assert "Continuing after step 1 " in log_of(tmp_path)
    assert "epoch_3.pth" in load(tmp_path / "iter_2.pth")["meta"]["started_from"]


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


@pytest.mark.parametrize(
    ("step", "when", "message"),
    [
        (6, "before_train_iter", "at step 6 on rank 0, loss_mask is nan"),
        (8, "after_train_iter", r"after step 8, roi_head\.mask_head\.conv_logits\.bias is not"),
    ],
)
def test_divergence_stops_the_run_and_keeps_the_last_good_file(
    scenes, tmp_path, step, when, message
):
    options = {"custom_hooks": [dict(type="SpoilHook", step=step, when=when)]}
    with pytest.raises(RunError, match=rf"{message}.*epoch_1\.pth"):
        train(scenes, tmp_path, options, validate=False)
    assert [path.name for path in tmp_path.glob("*.pth")] == ["epoch_1.pth"]


def test_a_failed_save_keeps_the_last_checkpoint(scenes, tmp_path):
    options = {"default_hooks.checkpoint.max_keep_ckpts": 1}
    (tmp_path / ".epoch_2.pth.tmp").symlink_to("/dev/full")
    with pytest.raises(RunError, match=r"epoch_2\.pth: No space left"):
        train(scenes, tmp_path, options, validate=False)
    assert load((tmp_path / "last_checkpoint").read_text())["meta"]["epoch"] == 1


def test_random_weights_are_never_frozen(scenes, tmp_path):
    options = {"model.backbone.frozen_stages": 1, "model.backbone.norm_eval": True}
    with pytest.raises(InputError, match="names no weights"):
        train(scenes, tmp_path, options)
    train(scenes, tmp_path, options, pretrained="none", max_iters=1, validate=False)
    assert weights(tmp_path / "iter_1.pth")["backbone.bn1.running_mean"].any()


def test_a_stock_backbone_takes_a_prefixed_file_and_refuses_another_network(
    scenes, trained, tmp_path
):
    from mmdet.models import ResNet

    stock = dict(type="ResNet", depth=50, base_channels=16, frozen_stages=1)
    options = {"model.backbone": dict(stock, _delete_=True)}
    with pytest.raises(InputError, match="does not fit ResNet"):
        train(scenes, tmp_path, options, pretrained=str(trained / "epoch_3.pth"))
    state = ResNet(depth=50, base_channels=16).state_dict(prefix="backbone.")
    torch.save(state, tmp_path / "start.bin")
    train(
        scenes,
        tmp_path,
        options,
        pretrained=str(tmp_path / "start.bin"),
        max_iters=1,
        validate=False,
    )
    key = "backbone.layer1.0.conv2.weight"
    assert torch.equal(weights(tmp_path / "iter_1.pth")[key], state[key])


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
    assert log_of(tmp_path / "slow").count("loss_mask: ") == 3
    assert "[2/5]" in log_of(tmp_path / "slow")
