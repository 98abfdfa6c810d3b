"""Our backbone inside mmdet's own config and runner, and that runner's own checkpoints."""

import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner

from mmvisreason.datasets.scenes import SHAPES
from mmvisreason.weights import read_checkpoint
from tests.runs import write_config

pytestmark = pytest.mark.runs

CHILD = """
model = dict(
    backbone=dict(
        _delete_=True, type="mmvisreason.RLAResNet", depth=14, base_channels=8, norm_eval=True
    ),
    neck=dict(in_channels=[32, 64, 128, 256]),
    roi_head=dict(bbox_head=dict(num_classes=3, fc_out_channels=16)),
    train_cfg=dict(rcnn=dict(sampler=dict(num=8))),
)
train_dataloader = dict(
    num_workers=0,
    persistent_workers=False,
    dataset=dict(
        ann_file="annotations/instances_train.json",
        data_prefix=dict(img="train"),
        indices=4,
        pipeline=[step for step in _base_.train_pipeline if step["type"] != "Resize"],
    ),
)
val_dataloader = val_cfg = val_evaluator = None
"""


def test_rla_trains_and_resumes_under_mmdets_runner(scenes, tmp_path):
    base = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
    cfg = Config.fromfile(write_config(tmp_path, CHILD, base))
    cfg.train_dataloader.dataset.update(data_root=str(scenes), metainfo=dict(classes=list(SHAPES)))
    cfg.work_dir = str(tmp_path)
    for epochs in (1, 2):
        cfg.train_cfg.max_epochs, cfg.resume = epochs, epochs > 1
        cfg.experiment_name = f"stock{epochs}"
        runner = Runner.from_cfg(cfg)
        runner.train()
    assert len(runner.message_hub.get_scalar("train/loss").data[0]) == 2  # Only epoch 2 was run.
    first, second = (read_checkpoint(tmp_path / f"epoch_{n}.pth") for n in (1, 2))
    assert second.classes == list(SHAPES)
    key = "backbone.stages.1.0.downsample.0.weight"
    assert second.state[key].isfinite().all()
    assert not torch.equal(first.state[key], second.state[key])
