"""The ways in which weights, optimisers and resuming spoil OpenMMLab jobs."""

import shutil

import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch.utils._python_dispatch import TorchDispatchMode

from mmvisreason.apis import init_model
from mmvisreason.config.loading import load_config
from mmvisreason.datasets import CocoDataset
from mmvisreason.engine.precision import autocast, keep_coordinates_exact
from mmvisreason.errors import InputError, RunError
from tests.runs import (
    CONFIG,
    Recorder,
    assert_same_weights,
    editing,
    load,
    log_of,
    train,
    weights,
    write_config,
)

pytestmark = pytest.mark.runs


@HOOKS.register_module(force=True)
class SpoilHook(Hook):
    """Makes one bias NaN before or after a step."""

    def __init__(self, step, when):
        self.step = step
        setattr(self, when, self.spoil)

    def spoil(self, runner, **_):
        if runner.iter + 1 == self.step:
            runner.network.roi_head.mask_head.conv_logits.bias.data.fill_(torch.nan)


class LargestTensor(TorchDispatchMode):
    values = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.values = max(self.values, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize("head", ["mmvisreason.BatchedRPNHead", "RPNHead"])
def test_an_image_with_2000_boxes_needs_no_matrix_of_all_pairs(own_scenes, tmp_path, head):
    with editing(own_scenes, "train") as document:
        first = dict(document["annotations"][0], segmentation=[])
        boxes = ([n % 100, n // 25, 9, 9] for n in range(2000))
        document["annotations"] = [dict(first, id=n, bbox=box) for n, box in enumerate(boxes)]
    options = {"model.rpn_head.type": head, "model.roi_head.mask_head": None}
    options["train_dataloader.dataset.pipeline.1.with_mask"] = False
    options |= {"model.roi_head.type": "StandardRoIHead"} if head == "RPNHead" else {}
    with LargestTensor() as largest:
        train(own_scenes, tmp_path, options, max_iters=1, validate=False)
    anchors = 3 * sum(96 * 128 // stride**2 for stride in (4, 8, 16, 32))
    assert 100 * anchors <= largest.values < 2000 * anchors / 4


def test_a_backbone_takes_a_prefixed_file_and_refuses_another_network(scenes, trained, tmp_path):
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


def test_the_rate_follows_the_batch_and_is_scaled_once(scenes, tmp_path):
    options = {
        "auto_scale_lr.base_batch_size": 16,
        "optim_wrapper.optimizer": dict(_delete_=True, type="SGD", lr=0.02),
        "optim_wrapper.accumulative_counts": 2,
        "param_scheduler": [],
    }
    train(scenes, tmp_path, options, max_iters=1, validate=False)
    assert "1 ranks × 2 images × 2 accumulated = 4\n  Learning rate  0.005 " in log_of(tmp_path)
    dumped, as_it_is = tmp_path / f"{CONFIG}.py", {"auto_scale_lr.base_batch_size": 4}
    train(scenes, tmp_path, as_it_is, dumped, max_iters=2, validate=False, resume="auto")
    for name in ("iter_1.pth", "iter_2.pth"):
        assert load(tmp_path / name)["optimizer"]["param_groups"][0]["lr"] == 0.005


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


def test_no_detections_score_zero_and_can_be_the_best(scenes, tmp_path):
    train(scenes, tmp_path, {"model.test_cfg.rcnn.score_thr": 1.0}, max_iters=1)
    assert load(tmp_path / "best.pth")["meta"]["metrics"]["coco/bbox_mAP"] == 0


def narrow(config):
    return {
        "model.backbone": dict(_delete_=True, type="mmvisreason.ResNet", depth=14, base_channels=4),
        "model.neck": dict(in_channels=[16, 32, 64, 128], out_channels=8),
        f"model.{config}": dict(in_channels=8, feat_channels=8),
    }


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("head", ["bbox_head", "rpn_head"])
def test_stock_heads_keep_exact_coordinates_on_a_wide_image(tmp_path, head, precision):
    """With no regression the detections are anchors, which half precision would round."""
    if head == "bbox_head":
        config = "retinanet_r50_coco"
    else:
        config = write_config(tmp_path, "", "mmdet::rpn/rpn_r50_fpn_1x_coco.py")
    model = init_model(load_config(config, narrow(head)))
    keep_coordinates_exact(model)
    for parameter in model.bbox_head.parameters():
        parameter.data.zero_()
    model.bbox_head.test_cfg.update(nms_pre=100_000, max_per_img=100_000, score_thr=0)
    model.bbox_head.test_cfg.nms.iou_threshold = 1.0
    if head == "bbox_head":
        model.bbox_head.retina_cls.bias.data[1::].fill_(-200)
    meta = dict(img_shape=(32, 1333), ori_shape=(32, 1333), scale_factor=(1.0, 1.0))
    boxes = []
    for mode in ("fp32", precision):
        with torch.no_grad(), autocast(torch.device("cpu"), mode):
            (found,) = model.predict(torch.zeros(1, 3, 32, 1344), [DetDataSample(metainfo=meta)])
        boxes.append(found.pred_instances.bboxes.unique(dim=0))
    assert boxes[0][:, 0].max() > 1200
    torch.testing.assert_close(*boxes, rtol=0, atol=0)


def test_resume_starts_from_load_from_and_then_from_the_work_directory(scenes, trained, tmp_path):
    options = {"load_from": str(trained / "epoch_3.pth"), "resume": True}
    train(scenes, tmp_path, options, max_iters=1, validate=False)
    key = "rpn_head.rpn_conv.weight"
    start = weights(trained / "epoch_3.pth")[key]
    torch.testing.assert_close(weights(tmp_path / "iter_1.pth")[key], start, atol=1e-4, rtol=0)
    assert "First weights  the model in" in log_of(tmp_path)
    train(scenes, tmp_path, options, max_iters=2, validate=False)
    assert "Continuing after step 1 " in log_of(tmp_path)
    assert "epoch_3.pth" in load(tmp_path / "iter_2.pth")["meta"]["started_from"]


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


def test_resuming_at_step_30000_loads_no_earlier_batch(scenes, trained, tmp_path, monkeypatch):
    content = load(trained / "epoch_3.pth")
    content["meta"].update(iter=30_001, epoch=7500)
    torch.save(content, tmp_path / "iter_30001.pth")
    loaded, prepare = [], CocoDataset.prepare_data
    monkeypatch.setattr(
        CocoDataset, "prepare_data", lambda self, at: loaded.append(at) or prepare(self, at)
    )
    options = {
        "train_cfg": dict(_delete_=True, max_iters=30_008),
        "param_scheduler": [dict(type="StepLR", by_epoch=False, step_size=10_000, gamma=0.5)],
        "custom_hooks": [Recorder.config(lambda r: r.optim_wrapper.get_lr()["lr"][0])],
    }
    train(scenes, tmp_path, options, resume="auto", validate=False)
    assert len(loaded) == 14
    assert sorted(loaded[6:]) == list(range(8))
    assert Recorder.seen == [0.003 / 8] * 7


def test_a_failed_save_keeps_the_last_checkpoint(scenes, tmp_path):
    options = {"default_hooks.checkpoint.max_keep_ckpts": 1}
    (tmp_path / ".epoch_2.pth.tmp").symlink_to("/dev/full")
    with pytest.raises(RunError, match=r"epoch_2\.pth: No space left"):
        train(scenes, tmp_path, options, validate=False)
    assert load((tmp_path / "last_checkpoint").read_text())["meta"]["epoch"] == 1


def test_a_log_that_meets_a_full_disk_says_so(scenes, tmp_path):
    def fill(runner):
        if runner.iter == 5:
            (scalars,) = tmp_path.glob("*/vis_data/scalars.json")
            scalars.unlink()
            scalars.symlink_to("/dev/full")

    with pytest.raises(RunError, match=r"No space left.*checkpoints are intact.*--resume"):
        train(scenes, tmp_path, {"custom_hooks": [Recorder.config(fill)]}, validate=False)
    assert load(tmp_path / "epoch_1.pth")["meta"]["iter"] == 4


def cut_short(data):
    return data[: len(data) // 2]


def zero_a_block(data):
    return data[: len(data) // 2] + bytes(4096) + data[len(data) // 2 + 4096 :]


@pytest.mark.parametrize("damage", [cut_short, zero_a_block])
def test_resuming_falls_back_past_a_damaged_checkpoint(scenes, trained, tmp_path, damage):
    work = shutil.copytree(trained, tmp_path / "work")
    (work / ".iter_13.pth.tmp").write_text("left by a kill")
    (work / "epoch_3.pth").write_bytes(damage((work / "epoch_3.pth").read_bytes()))
    train(scenes, work, {"train_cfg.max_epochs": 3}, resume="auto", validate=False)
    assert "epoch_3.pth is damaged" in log_of(work)
    assert_same_weights(work / "epoch_3.pth", trained / "epoch_3.pth")
    assert not list(work.glob(".*.tmp"))
    for path in work.glob("epoch_*.pth"):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"Every checkpoint in .* is damaged"):
        train(scenes, work, resume="auto")
