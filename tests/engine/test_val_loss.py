import json

import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS

from mmvisreason import apis
from mmvisreason.config.loading import load_config
from mmvisreason.engine.loaders import derive_seed
from mmvisreason.models.rcnn import BatchedRCNN
from tests.fine_grained import tiny, write_digits
from tests.runs import load, log_of, train

pytestmark = pytest.mark.runs


def latest(work_dir):
    return json.loads((work_dir / "history.json").read_text())[-1]


def test_a_detectors_is_the_mean_loss_of_the_images_loaded_as_in_training(trained):
    cfg = load_config(next(trained.glob("*.py")))
    model = apis.init_model(cfg, trained / "epoch_3.pth")
    steps = [s for s in cfg.train_dataloader.dataset.pipeline if s.type != "RandomFlip"]
    images = DATASETS.build(dict(cfg.val_dataloader.dataset, pipeline=steps))
    found = []
    for index in range(len(images)):
        batch = model.data_preprocessor(pseudo_collate([images[index]]), True)
        torch.manual_seed(derive_seed(index))
        found.append(model.parse_losses(model(**batch, mode="loss"))[1])
    for term in ("loss", "loss_rpn_cls", "loss_bbox", "loss_mask"):
        expected = sum(losses[term].item() for losses in found) / len(found)
        assert latest(trained)[f"val/{term}"] == pytest.approx(expected, rel=1e-4)


def test_a_classifiers_weighs_a_short_batch_rightly_and_can_choose_the_best(tmp_path):
    cfg, data = tiny("acnet_r18_cub_small"), write_digits(tmp_path)
    cfg.train_cfg.update(max_epochs=2, val_interval=1)
    cfg.default_hooks.checkpoint.save_best = "val/loss"
    for size in (20, 7):
        cfg.val_dataloader.batch_size = size
        apis.train(cfg, data_root=data, work_dir=tmp_path / str(size))
    assert latest(tmp_path / "7")["val/loss"] == pytest.approx(
        latest(tmp_path / "20")["val/loss"], rel=1e-4
    )
    losses = [
        record["val/loss"] for record in json.loads((tmp_path / "7/history.json").read_text())
    ]
    assert load(tmp_path / "7/best.pth")["meta"]["metrics"]["val/loss"] == min(losses) < max(losses)


def test_it_is_left_out_where_the_validation_set_need_have_no_masks(scenes, tmp_path):
    train(scenes, tmp_path, {"val_evaluator.metric": "bbox"}, max_iters=1)
    assert "No validation loss" in log_of(tmp_path)
    assert "val/loss" not in latest(tmp_path)


def test_tensorboard_has_the_curves(trained):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    curves = events.EventAccumulator(str(trained / "tensorboard")).Reload()
    assert [point.step for point in curves.Scalars("loss_mask")] == [4, 8, 12]
    for key in ("val/loss", "coco/bbox_AR@100"):
        assert curves.Scalars(key)[-1].value == pytest.approx(latest(trained)[key])


def test_a_model_without_a_loss_in_evaluation_mode_trains_on(scenes, tmp_path, monkeypatch):
    loss = BatchedRCNN.loss
    monkeypatch.setattr(BatchedRCNN, "loss", lambda m, *a: loss(m, *a[: 2 * m.neck.training]))
    assert "coco/bbox_mAP" in train(scenes, tmp_path, max_iters=1)
    assert "No validation loss, as the model raised TypeError" in log_of(tmp_path)
