"""Whole runs on the device at hand: the CPU, the simulated GPU, or a card."""

import json
import shutil

import pytest
import torch
from mmcv import ops

from tests.runs import load, log_of, train


def losses(work_dir):
    (scalars,) = work_dir.glob("*/vis_data/scalars.json")
    lines = map(json.loads, scalars.read_text().splitlines())
    return [line["loss"] for line in lines if "loss" in line]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="compares a GPU with the CPU")
def test_the_supplied_ops_equal_the_cpus():
    torch.manual_seed(0)
    corner = torch.rand(50, 2) * 20
    boxes = torch.cat([corner, corner + 1 + torch.rand(50, 2) * 9], 1)
    inputs = [boxes, torch.randn(1, 4, 30, 30), torch.randn(50, 3), torch.randint(4, (50,))]
    results = []
    for device in ("cpu", "cuda"):
        boxes, features, logits, labels = (tensor.to(device, copy=True) for tensor in inputs)
        rois = torch.nn.functional.pad(boxes, (1, 0))
        pooled = ops.roi_align(features.requires_grad_(), rois, 3)
        focal = ops.sigmoid_focal_loss(logits.requires_grad_(), labels)
        (pooled.square().sum() + focal).backward()
        kept = ops.nms(boxes, logits[:, 0].detach(), 0.5)[1]
        results.append([pooled, focal, features.grad, logits.grad, kept])
    torch.testing.assert_close(*results, check_device=False, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_each_precision_lowers_the_loss(scenes, tmp_path, precision):
    options = {"train_cfg.max_epochs": 10, "log_processor.window_size": 4}
    train(scenes, tmp_path, options, precision=precision)
    curve = losses(tmp_path)
    assert curve[-1] < 0.8 * curve[0]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a compiler")
def test_with_stock_heads_the_backbone_alone_is_compiled(scenes, tmp_path):
    options = {
        "model.rpn_head.type": "RPNHead",
        "model.data_preprocessor": dict(pad_size_divisor=128, valid_size_divisor=32),
        "optim_wrapper.optimizer.lr": 1e-6,
    }
    for name in ("eager", "compiled"):
        train(scenes, tmp_path / name, options, precision="fp32", compile=name == "compiled")
    assert "Only a part of the model is compiled" in log_of(tmp_path / "compiled")
    mean_of_all_steps = losses(tmp_path / "eager")[-1]
    assert losses(tmp_path / "compiled")[-1] == pytest.approx(mean_of_all_steps, rel=0.02)
    eager, compiled = (load(tmp_path / name / "epoch_2.pth") for name in ("eager", "compiled"))
    assert compiled["state_dict"].keys() == eager["state_dict"].keys()
