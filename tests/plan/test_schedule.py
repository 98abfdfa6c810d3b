import re

import pytest
import torch
from mmengine import Config
from mmengine.optim import OptimWrapper
from mmengine.registry import PARAM_SCHEDULERS

from mmvisreason import apis
from mmvisreason.config.loading import load_config
from mmvisreason.config.unknown_keys import FLAGS
from mmvisreason.errors import InputError
from mmvisreason.plan import TrainFlags
from mmvisreason.plan.schedule import scale_to_batch, set_batch
from tests.fine_grained import write_digits
from tests.runs import Recorder, log_of, planned, write_config

BY_STEPS = {
    "train_cfg": dict(_delete_=True, max_iters=90_000, val_interval=10_000),
    "param_scheduler": [
        dict(type="LinearLR", by_epoch=False, start_factor=0.001, end=500),
        dict(type="MultiStepLR", by_epoch=False, begin=500, milestones=[60_000, 80_000]),
    ],
}

PENNFUDAN = "mmvisreason::rla/mask_rcnn_rla50_pennfudan.py"
NARROW_IVR = {
    "model.backbone.type": "mmvisreason.ResNet",
    "model.backbone.depth": 14,
    "model.backbone.base_channels": 8,
}


def scaled(ranks, options=None):
    cfg = load_config("faster_rcnn_rla50_coco", options)
    return cfg, scale_to_batch(cfg, TrainFlags(), ranks)


@pytest.mark.parametrize(
    ("ranks", "accumulation", "rate", "warm_up"),
    [(1, 1, 0.0025, 4000), (8, 1, 0.02, 500), (32, 1, 0.08, 1000), (2, 4, 0.02, 2000)],
)
def test_rate_and_warm_up(ranks, accumulation, rate, warm_up):
    cfg, line = scaled(ranks, {"optim_wrapper.accumulative_counts": accumulation})
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(rate)
    assert cfg.param_scheduler[0].end == warm_up
    assert cfg.param_scheduler[1].milestones == [8, 11]
    assert f"{ranks} ranks × 2 images × {accumulation} accumulated" in line["Batch"]
    assert line["Learning rate"].split()[0] == f"{rate:g}"


@pytest.mark.parametrize("ranks", [1, 8, 40])
def test_a_recipe_in_steps_sees_the_same_images(ranks):
    cfg, _ = scaled(ranks, BY_STEPS)
    decay = cfg.param_scheduler[1]
    steps = [cfg.train_cfg.max_iters, *(decay.begin + step for step in decay.milestones)]
    assert [count * ranks * 2 for count in steps] == [90_000 * 16, 60_500 * 16, 80_500 * 16]
    assert cfg.param_scheduler[1].begin == cfg.param_scheduler[0].end


@pytest.mark.parametrize("ranks", [1, 64])
def test_a_scaled_config_is_not_scaled_again(ranks):
    cfg, _ = scaled(ranks, BY_STEPS | {"optim_wrapper.accumulative_counts": 2})
    once = cfg.to_dict()
    scale_to_batch(cfg, TrainFlags(), ranks)
    assert cfg.to_dict() == once


def test_adam_scales_by_the_root():
    cfg, _ = scaled(32, {"optim_wrapper.optimizer": dict(_delete_=True, type="AdamW", lr=1e-4)})
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(2e-4)


def test_scaling_can_be_turned_off():
    assert scaled(1, {"auto_scale_lr": None})[0].optim_wrapper.optimizer.lr == 0.02


def test_saving_and_validating_keep_their_place_in_a_recipe_in_steps():
    saving = {"default_hooks.checkpoint": dict(by_epoch=False, interval=8000)}
    cfg, _ = scaled(64, BY_STEPS | saving)
    assert (cfg.train_cfg.val_interval, cfg.default_hooks.checkpoint.interval) == (1250, 1000)
    assert scaled(64, {"train_cfg.max_iters": None})[0].train_cfg.val_interval == 1


@pytest.mark.parametrize(
    ("ranks", "options", "batch", "total"),
    [
        (1, {}, 256, 256),
        (8, {}, 32, 256),
        (3, {}, 85, 255),
        (512, {}, 1, 512),
        (2, {"optim_wrapper.accumulative_counts": 4}, 32, 256),
        (8, {"train_dataloader.batch_size": 64}, 64, 512),
    ],
)
def test_the_recipes_batch_is_split_once(ranks, options, batch, total):
    cfg = load_config("rla50_in1k", options)
    for _ in range(2):
        set_batch(cfg, None, ranks, shared=True)
        scale_to_batch(cfg, TrainFlags(), ranks)
        assert cfg.train_dataloader.batch_size == batch
        assert cfg.optim_wrapper.optimizer.lr == pytest.approx(0.1 * total / 256)
        cfg = Config(cfg.to_dict())


ONE_X = {
    "auto_scale_lr.base_batch_size": 16,
    "train_dataloader.batch_size": 2,
    "optim_wrapper.optimizer": dict(_delete_=True, type="SGD", lr=0.02),
    "param_scheduler": [
        dict(type="LinearLR", by_epoch=False, start_factor=0.001, end=500),
        dict(type="MultiStepLR", milestones=[8, 11], gamma=0.1),
    ],
    "train_cfg.max_epochs": 12,
}


@pytest.fixture
def one_x():
    """The 1× recipe on the narrow model. An epoch of `scenes` has four steps."""
    return load_config("mask_rcnn_rla14_scenes", ONE_X)


def rates(cfg, epoch_steps):
    """Step MMEngine's own schedulers through a planned run, and return each step's rate."""
    optimizer = OptimWrapper(torch.optim.SGD([torch.zeros(1)], cfg.optim_wrapper.optimizer.lr))
    steps = cfg.train_cfg.get("max_iters") or cfg.train_cfg.max_epochs * epoch_steps
    schedulers = []
    for own in cfg.param_scheduler:
        end = steps // epoch_steps if own.get("by_epoch", True) else steps
        defaults = dict(optimizer=optimizer, epoch_length=epoch_steps, end=end)
        schedulers.append(PARAM_SCHEDULERS.build(own, default_args=defaults))
    seen = []
    for step in range(1, steps + 1):
        seen.append(optimizer.get_lr()["lr"][0])
        optimizer.step()
        for scheduler in schedulers:
            if not (scheduler.by_epoch and step % epoch_steps):
                scheduler.step()
    return seen


def drops(seen):
    return [step for step in range(1, len(seen)) if seen[step] < 0.5 * seen[step - 1]]


def test_the_warm_up_does_not_outlast_a_short_run(scenes, one_x):
    assert planned(scenes, config=one_x)[1].param_scheduler[0].end == 48 / 4


def test_a_cosine_after_a_shortened_warm_up_still_ends_with_the_run(scenes):
    cosine = dict(type="CosineAnnealingLR", by_epoch=False, begin=500, T_max=500, end=1000)
    loop = dict(_delete_=True, max_iters=1000)
    options = {"param_scheduler": [BY_STEPS["param_scheduler"][0], cosine], "train_cfg": loop}
    _, cfg = planned(scenes, options)
    assert (cfg.param_scheduler[1].begin, cfg.param_scheduler[1].T_max) == (250, 750)


def test_with_scaling_off_the_rate_stays_as_written_and_the_batch_is_warned_of(scenes, one_x):
    options = {"auto_scale_lr.enable": False, "optim_wrapper.optimizer.lr": 0.0025}
    plan, cfg = planned(scenes, options, one_x)
    assert cfg.optim_wrapper.optimizer.lr == 0.0025
    assert re.search("batch is 2 and.*batch 16.*--auto-scale-lr", str(plan.warnings[0]))
    plan, cfg = planned(scenes, options, one_x, auto_scale_lr=True)
    assert (cfg.optim_wrapper.optimizer.lr, plan.warnings) == (0.0025 / 8, ())
    assert planned(scenes, options, one_x, batch_size=16)[0].warnings == ()


def test_stock_rtmdet_keeps_its_rate(scenes, tmp_path):
    config = write_config(tmp_path, "", "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py")
    _, cfg = planned(scenes, config=config, splits=["train"])
    assert cfg.optim_wrapper.optimizer.lr == 0.004


def test_a_constant_warm_up_is_cut_to_a_short_run_too(scenes):
    schedule = [
        dict(type="ConstantLR", factor=0.1, by_epoch=False, end=5000),
        dict(type="PolyLR", by_epoch=False, begin=5000),
    ]
    plan, cfg = planned(scenes, {"param_scheduler": schedule})
    steps = int(re.search(r"(\d+) in all", plan.summary[0])[1])
    assert cfg.param_scheduler[0].end == cfg.param_scheduler[1].begin == round(steps / 4)


def test_scaling_needs_the_recipes_batch(scenes):
    with pytest.raises(InputError, match=r"Set auto_scale_lr\.base_batch_size"):
        planned(scenes, {"auto_scale_lr": None}, auto_scale_lr=True)


def test_a_longer_run_on_the_old_schedule_is_told_of_the_flag(scenes, one_x):
    plan, cfg = planned(scenes, {"train_cfg.max_epochs": 30}, one_x)
    assert re.search("max_epochs is 30.* for 12.*--epochs", str(plan.warnings[0]))
    assert drops(rates(cfg, 4)) == [32, 44]
    assert planned(scenes, {"train_cfg.max_epochs": 30})[0].warnings == ()  # A cosine follows.


@pytest.mark.parametrize(
    ("epochs", "expected"),
    [(1, [3]), (3, [8, 11]), (12, [32, 44]), (24, [64, 88]), (30, [80, 110])],
)
def test_epochs_moves_the_drops_in_proportion(scenes, one_x, epochs, expected):
    plan, cfg = planned(scenes, config=one_x, epochs=epochs)
    seen = rates(cfg, 4)
    assert (len(seen), drops(seen), plan.warnings) == (4 * epochs, expected, ())


def test_epochs_goes_by_the_length_that_the_schedule_was_written_for(scenes, tmp_path):
    config = write_config(tmp_path, "train_cfg = dict(max_epochs=24)", PENNFUDAN)
    assert planned(scenes, config=config, epochs=24)[1].param_scheduler[1].milestones == [18]


def test_epochs_on_a_recipe_in_steps(scenes, one_x):
    options = BY_STEPS | {"param_scheduler": [dict(BY_STEPS["param_scheduler"][1], begin=0)]}
    seen = rates(planned(scenes, options, one_x, epochs=9)[1], 4)
    assert (len(seen), drops(seen)) == (36, [24, 32])


def test_epochs_keeps_the_shape_of_smooth_schedules(scenes):
    cosine = dict(type="CosineAnnealingLR", begin=1, end=6, convert_to_iter_based=True)
    for schedule in ([dict(type="ExponentialLR", gamma=0.5)], [cosine]):
        cfg = load_config("mask_rcnn_rla14_scenes", {"param_scheduler": schedule})
        whole, longer = (planned(scenes, config=cfg, batch_size=2, epochs=n)[1] for n in (6, 9))
        assert rates(longer, 4)[::12] == pytest.approx(rates(whole, 4)[::8], rel=1e-6)


@pytest.mark.parametrize("epochs", [5, 12])
def test_epochs_moves_acnets_second_stage_with_its_rate(tmp_path, epochs):
    options = {"model.backbone.base_channels": 4}
    _, cfg = planned(
        write_digits(tmp_path), options, "acnet_vgg16_cub", epochs=epochs, batch_size=1, lr=1
    )
    frozen, seen = cfg.custom_hooks[0].frozen_epochs, rates(cfg, 20)
    assert frozen == round(epochs / 2)
    assert seen[20 * frozen - 1 : 20 * frozen + 1] == pytest.approx([0.25**4, 0.001])


@pytest.mark.parametrize("flag", ["lr", "epochs", "batch_size"])
def test_a_flag_beside_its_own_key_is_refused(scenes, flag):
    key = {name[2:].replace("-", "_"): key for key, name in FLAGS.items()}[flag]
    with pytest.raises(InputError, match="set the same"):
        planned(scenes, {key: 2}, **{flag: 3})
    with pytest.raises(InputError, match=f"{flag} is 0"):
        planned(scenes, **{flag: 0})


def test_a_classifiers_batch_size_is_for_each_rank():
    cfg = load_config("rla50_in1k")
    set_batch(cfg, 256, 8, shared=True)
    assert cfg.train_dataloader.batch_size == 256


@pytest.mark.runs
@pytest.mark.parametrize("family", ["detector", "regions", "classifier"])
def test_the_flags_give_the_run_that_the_plan_prints(scenes, tmp_path, family):
    config, data = {
        "detector": ("mask_rcnn_rla14_scenes", scenes),
        "regions": (load_config("ivr_r18_coco_small", NARROW_IVR), scenes),
        "classifier": ("rla14_cifar10_small", write_digits(tmp_path / "digits", 10)),
    }[family]
    samples, shapes = 10 if family == "classifier" else 8, set()

    def look(runner):
        image = runner.train_dataloader.dataset[0]["inputs"]
        shapes.add((max(image.shape), len(runner.train_dataloader)))
        return runner.optim_wrapper.get_lr()["base_lr" if family == "regions" else "lr"][0]

    options = {"custom_hooks": [Recorder.config(look)], "param_scheduler": []}
    flags = dict(pretrained="none", epochs=2, batch_size=2, lr=0.0007, image_size=64)
    apis.train(config, data_root=data, work_dir=tmp_path, cfg_options=options, **flags)
    assert shapes == {(64, samples // 2)}
    assert (len(Recorder.seen), max(Recorder.seen)) == (samples, pytest.approx(0.0007))
    plan = " ".join(log_of(tmp_path).split())
    for line in ("Learning rate 0.0007", "train 64×64, val 64×64", "× 2 images", "Length 2 epochs"):
        assert line in plan
