import pytest

from mmvisreason.config.loading import load_config
from mmvisreason.config.scaling import fit_warm_up, scale_to_batch

BY_STEPS = {
    "train_cfg": dict(_delete_=True, max_iters=90_000, val_interval=10_000),
    "param_scheduler": [
        dict(type="LinearLR", by_epoch=False, start_factor=0.001, end=500),
        dict(type="MultiStepLR", by_epoch=False, begin=500, milestones=[60_000, 80_000]),
    ],
}


def scaled(ranks, options=None):
    cfg = load_config("faster_rcnn_rla50_coco", options)
    return cfg, scale_to_batch(cfg, ranks)[0]


@pytest.mark.parametrize(
    ("ranks", "accumulation", "rate", "warm_up"),
    [(1, 1, 0.0025, 4000), (8, 1, 0.02, 500), (32, 1, 0.08, 1000), (2, 4, 0.02, 2000)],
)
def test_rate_and_warm_up(ranks, accumulation, rate, warm_up):
    cfg, line = scaled(ranks, {"optim_wrapper.accumulative_counts": accumulation})
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(rate)
    assert cfg.param_scheduler[0].end == warm_up
    assert cfg.param_scheduler[1].milestones == [8, 11]
    assert f"{ranks} ranks × 2 images × {accumulation} accumulated" in line
    assert f"Rate {rate:g} " in line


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
    scale_to_batch(cfg, ranks)
    assert cfg.to_dict() == once


def test_adam_scales_by_the_root():
    cfg, _ = scaled(32, {"optim_wrapper.optimizer": dict(_delete_=True, type="AdamW", lr=1e-4)})
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(2e-4)


def test_scaling_can_be_turned_off():
    assert scaled(1, {"auto_scale_lr": None})[0].optim_wrapper.optimizer.lr == 0.02


def test_the_warm_up_does_not_outlast_a_short_run():
    cfg, _ = scaled(1)
    fit_warm_up(cfg, total_steps=1200)
    assert cfg.param_scheduler[0].end == 300


def test_a_cosine_after_a_shortened_warm_up_still_ends_with_the_run():
    cosine = dict(type="CosineAnnealingLR", by_epoch=False, begin=500, T_max=500, end=1000)
    cfg, _ = scaled(8, {"param_scheduler": [BY_STEPS["param_scheduler"][0], cosine]})
    fit_warm_up(cfg, total_steps=1000)
    assert (cfg.param_scheduler[1].begin, cfg.param_scheduler[1].T_max) == (250, 750)


def test_saving_and_validating_keep_their_place_in_a_recipe_in_steps():
    saving = {"default_hooks.checkpoint": dict(by_epoch=False, interval=8000)}
    cfg, _ = scaled(64, BY_STEPS | saving)
    assert (cfg.train_cfg.val_interval, cfg.default_hooks.checkpoint.interval) == (1250, 1000)
    assert scaled(64, {"train_cfg.max_iters": None})[0].train_cfg.val_interval == 1
