import json
import os
import shutil
import signal
from copy import deepcopy
from pathlib import Path

import pytest
import torch

from mmvisreason import apis
from mmvisreason.config.loading import load_config
from mmvisreason.datasets.scenes import write_scenes
from mmvisreason.engine import ValLoop
from mmvisreason.engine.work_dir import WorkDir
from mmvisreason.errors import InputError
from mmvisreason.launch.signals import Stopped
from tests.fine_grained import tiny, write_digits
from tests.runs import (
    CONFIG,
    ROOT,
    SMALL,
    Recorder,
    assert_same_weights,
    load,
    log_of,
    train,
    weights,
)

pytestmark = pytest.mark.runs

IN_STEPS = {"train_cfg.max_iters": 8, "train_cfg.val_interval": 3, "train_cfg.max_epochs": None}
FAMILIES = {
    "detector": (CONFIG, {}),
    "reasoning detector": (ROOT / "tools/benchmarks/configs/faster_rcnn_ivr_scenes.py", {}),
    "region classifier": (ROOT / "tools/benchmarks/configs/ivr_scenes.py", IN_STEPS),
    "classifier": ("acnet_r18_cub_small", {}),
    "ACNet": ("acnet_r18_cub_small", {}),
    "VSRAM": ("vsram_mnist", {}),
}


def signal_before(step, number=signal.SIGTERM):
    hook = Recorder.config(lambda runner: runner.iter + 1 == step and os.kill(os.getpid(), number))
    return {"custom_hooks": [hook]}


def files(folder):
    return sorted(path.name for path in folder.glob("*.pth"))


def last(folder):
    return Path((folder / "last_checkpoint").read_text())


def history(folder):
    return json.loads((folder / "history.json").read_text())


@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=[pytest.mark.slow] * ("detector" in f)) for f in FAMILIES]
)
def test_stopping_and_validating_change_no_bit(scenes, tmp_path, family):
    """The stop falls one step into an epoch, and ACNet's second stage, with two steps unapplied."""
    config, options = FAMILIES[family]
    if family in ("classifier", "ACNet", "VSRAM"):
        cfg, data, stop = tiny(config), write_digits(tmp_path), 11
    else:
        cfg = load_config(config, {k: v for k, v in SMALL.items() if "model" not in k} | options)
        data, stop = scenes, 5
    if family == "classifier":
        cfg.model.update(type="ImageClassifier", neck=dict(type="GlobalAveragePooling"))
        cfg.model.head = dict(type="LinearClsHead", in_channels=16, num_classes=10)
        cfg.model.train_cfg = dict(augments=dict(type="Mixup", alpha=1.0))
        cfg.model.data_preprocessor.num_classes = 10
        cfg.custom_hooks, cfg.val_evaluator = [], cfg.val_evaluator[0]
    cfg.optim_wrapper.accumulative_counts = 3
    cfg.auto_scale_lr = dict(
        base_batch_size=3 * cfg.train_dataloader.batch_size, base_accumulation=3
    )
    cfg.train_cfg.val_interval = 3 if options else 1
    apis.train(cfg, data_root=data, work_dir=tmp_path / "whole", validate=False)

    parts = dict(data_root=data, work_dir=tmp_path / "parts", resume="auto")
    cfg.custom_hooks = [*cfg.get("custom_hooks", []), *signal_before(stop)["custom_hooks"]]
    with pytest.raises(Stopped, match=f"SIGTERM after step {stop}"):
        apis.train(cfg, **parts)
    apis.train(cfg, **parts)
    assert_same_weights(last(tmp_path / "parts"), last(tmp_path / "whole"))
    assert "has changed" not in log_of(tmp_path / "parts")
    assert len(history(tmp_path / "parts")) >= 2
    assert all(record["val/loss"] for record in history(tmp_path / "parts"))


def test_saves_by_the_clock_replace_one_another(scenes, tmp_path):
    hook = Recorder.config(lambda _: files(tmp_path))
    options = {"default_hooks.checkpoint.minutes": 1e-9, "custom_hooks": [hook]}
    train(scenes, tmp_path, options, max_iters=7, validate=False)
    assert Recorder.seen[:4] == [[], ["iter_1.pth"], ["iter_2.pth"], ["iter_3.pth"]]
    assert Recorder.seen[4:] == [["epoch_1.pth", *[f"iter_{n}.pth"] * (n > 4)] for n in (4, 5, 6)]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_validation_that_was_stopped_is_made_up_and_patience_is_kept(
    scenes, tmp_path, monkeypatch
):
    stopping = dict(type="EarlyStoppingHook", monitor="coco/bbox_mAP", min_delta=2, patience=2)
    options = {"train_cfg.max_epochs": 9, "train_cfg.val_interval": 1, "custom_hooks": [stopping]}
    process = ValLoop._process

    def signalled(loop, batch):
        if loop.runner.epoch == 2:
            os.kill(os.getpid(), signal.SIGUSR1)
        return process(loop, batch)

    with monkeypatch.context() as patch, pytest.raises(Stopped, match="SIGUSR1 after step 8"):
        patch.setattr(ValLoop, "_process", signalled)
        train(scenes, tmp_path, options)
    assert [record["epoch"] for record in history(tmp_path)] == [1]
    for _ in range(2):  # A run that has stopped early stays stopped.
        train(scenes, tmp_path, options, resume="auto")
        assert [record["epoch"] for record in history(tmp_path)] == [1, 2, 3]
    assert last(tmp_path).name == "epoch_3.pth"


@pytest.mark.parametrize(
    "options",
    [
        {"default_hooks.checkpoint.save_best": "bbox_map"},
        {"custom_hooks": [dict(type="EarlyStoppingHook", monitor="coco/bbox_map", rule="less")]},
    ],
)
def test_a_misspelt_metric_stops_before_the_first_step(scenes, tmp_path, options):
    with pytest.raises(InputError, match=r"bbox_map' must be.*'coco/bbox_mAP'.*'val/loss'"):
        train(scenes, tmp_path, options)
    assert "Epoch(train)" not in log_of(tmp_path)
    assert "COCO bbox" not in log_of(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optim_wrapper.optimizer.type": "Adam"}, "trained with AdamW, and the config has Adam"),
        ({"optim_wrapper.paramwise_cfg": dict(norm_decay_mult=0)}, "optimised other parameters"),
        ({"model.roi_head.mask_head.num_convs": 1}, "does not fit|other parameters"),
    ],
)
def test_another_optimiser_or_model_is_refused(scenes, trained, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(scenes, tmp_path, options, resume=str(trained / "epoch_1.pth"))


def test_a_run_in_steps_keeps_its_step_on_other_data(own_scenes, trained, tmp_path):
    write_scenes(own_scenes, "train", 12, seed=0)
    train(own_scenes, tmp_path, IN_STEPS, resume=str(trained / "epoch_1.pth"), validate=False)
    assert "Continuing after step 4 of 8" in log_of(tmp_path)
    assert "train_cfg.val_interval was 6 and is 3" in log_of(tmp_path)
    assert "had 8 samples and has 12" in log_of(tmp_path)


def test_a_checkpoint_of_the_first_release_resumes(scenes, tmp_path):
    """That release wrote this file, of a very narrow detector, in the middle of an epoch."""
    old = shutil.copy(Path(__file__).with_name("format_1.pth"), tmp_path / "iter_3.pth")
    stored = load(old)
    recipe = stored["meta"]["resolved_config"]
    options = {key: dict(recipe[key], _delete_=True) for key in ("model", "optim_wrapper")}

    def state(runner):
        return deepcopy([runner.network.state_dict(), runner.optim_wrapper.state_dict()["state"]])

    train(scenes, tmp_path, options | {"custom_hooks": [Recorder.config(state)]}, resume="auto")
    expected = [weights(old), stored["optimizer"]["state"]]
    torch.testing.assert_close(Recorder.seen[0], expected, rtol=0, atol=0)
    assert len(Recorder.seen) == 5
    assert files(tmp_path) == ["best.pth", "epoch_1.pth", "epoch_2.pth", "iter_3.pth"]


def test_a_renamed_copy_is_never_pruned(scenes, trained, tmp_path):
    shutil.copy(trained / "epoch_1.pth", tmp_path / "epoch_1_keep.pth")
    train(scenes, tmp_path, {"default_hooks.checkpoint.max_keep_ckpts": 1}, max_iters=1)
    assert files(tmp_path) == ["best.pth", "epoch_1_keep.pth", "iter_1.pth"]


def test_norms_that_a_start_from_scratch_unfroze_stay_so(scenes, tmp_path):
    options = {"model.backbone.norm_cfg": dict(type="BN", requires_grad=False)}
    for step in (1, 2):
        train(scenes, tmp_path, options, resume="auto", max_iters=step, validate=False)
    first, second = (weights(tmp_path / f"iter_{n}.pth")["backbone.bn1.bias"] for n in (1, 2))
    assert not torch.equal(first, second)


@pytest.mark.parametrize("change", [None, "earlier step", "other images"])
def test_a_best_score_stands_only_where_it_compares(own_scenes, trained, tmp_path, change):
    work = shutil.copytree(trained, tmp_path / "work")
    if change == "other images":
        write_scenes(own_scenes, "val", 2, seed=2)
    resume = str(work / "epoch_1.pth") if change == "earlier step" else "auto"
    train(own_scenes, work, {"train_cfg.max_epochs": 3}, resume=resume, max_iters=5)
    assert len(list(work.glob("best*.pth"))) == 1 + bool(change)


@pytest.mark.parametrize("name", ["best.pth", "history.json"])
def test_a_damaged_record_is_named_at_once(scenes, trained, tmp_path, name):
    work = shutil.copytree(trained, tmp_path / "work")
    (work / name).write_text("")
    with pytest.raises(InputError, match=f"{name} is .*damaged"):
        train(scenes, work, resume="auto")


def test_a_requeued_job_prefers_its_own_checkpoint(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    first = shutil.copy(trained / "epoch_1.pth", tmp_path)
    assert WorkDir(trained).to_resume(first) == trained / "epoch_3.pth"
    assert WorkDir(tmp_path / "empty").to_resume(first) == Path(first)


@pytest.mark.parametrize("options", [{"randomness.seed": -1}, {"val_dataloader.batch_size": 0}])
def test_a_count_out_of_range_is_named(scenes, tmp_path, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} is"):
        train(scenes, tmp_path, options)


PLATEAU = dict(type="ReduceOnPlateauLR", monitor="val/loss", patience=1, threshold=0.99, factor=0.5)


@pytest.mark.parametrize("folder", ["parts", "elsewhere"])
def test_a_plateau_schedule_resumes(tmp_path, folder):
    """No loss falls by 99%, so the rate halves at every second validation after the first."""
    cfg, data = tiny("vsram_mnist"), write_digits(tmp_path)
    cfg.train_cfg.update(max_epochs=6, val_interval=1)
    cfg.param_scheduler = [PLATEAU]
    cfg.custom_hooks = [Recorder.config(lambda runner: runner.optim_wrapper.get_lr()["lr"][0])]
    apis.train(cfg, data_root=data, work_dir=tmp_path / "parts", max_iters=17)
    resume = str(tmp_path / "parts/iter_17.pth")
    apis.train(cfg, data_root=data, work_dir=tmp_path / folder, resume=resume)
    assert Recorder.seen == [0.004] * 15 + [0.002] * 10 + [0.001] * 5


def test_a_plateau_schedule_needs_a_score_that_exists(scenes, tmp_path):
    with pytest.raises(InputError, match=r"ReduceOnPlateauLR's monitor='mAP' must be one of"):
        train(scenes, tmp_path, {"param_scheduler": [dict(PLATEAU, monitor="mAP")]})


def test_checkpoints_without_the_optimiser_or_the_last_step_resume(scenes, tmp_path):
    saving = dict(interval=2, max_keep_ckpts=-1, save_last=False, save_optimizer=False)
    options = {"default_hooks.checkpoint": saving, "train_cfg.max_epochs": 3}
    train(scenes, tmp_path, options, validate=False)
    assert files(tmp_path) == ["epoch_2.pth"]
    assert "optimizer" not in load(tmp_path / "epoch_2.pth")
    train(scenes, tmp_path, options | {"train_cfg.max_epochs": 4}, validate=False, resume="auto")
    assert files(tmp_path) == ["epoch_2.pth", "epoch_4.pth"]
    assert "Continuing after step 8 of 16" in log_of(tmp_path)
    assert "momenta start afresh" in log_of(tmp_path)
