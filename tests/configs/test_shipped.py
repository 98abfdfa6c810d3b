"""Every shipped config, offline."""

import math

import pytest
import torch
from mmengine.registry import MODELS, init_default_scope

from mmvisreason import apis
from mmvisreason.catalog import shipped_configs
from mmvisreason.config.loading import load_config
from mmvisreason.config.nodes import flatten, lookup
from mmvisreason.config.stored import for_prediction, unlisted
from mmvisreason.config.unknown_keys import checked_settings
from mmvisreason.plan import TrainFlags
from mmvisreason.plan.schedule import scale_to_batch, set_batch
from mmvisreason.tasks import choose_task
from tests.runs import load, write_config

NAMES = list(shipped_configs())
CONFIGS = {name: checked_settings(name, None).cfg for name in NAMES}
DETECTORS = [name for name, cfg in CONFIGS.items() if cfg.default_scope == "mmdet"]
IN_STEPS = [name for name in DETECTORS if "max_iters" in CONFIGS[name].train_cfg]
ONE_OF_EACH_MODEL = {
    str([item for item in flatten(cfg.model).items() if not item[0].endswith("num_classes")]): name
    for name, cfg in CONFIGS.items()
}


def _is_a_twin(name):
    """Tell whether it differs from another config by its data alone."""
    return name.endswith("_ade") and "rla50" not in name


def test_the_authors_twelve_are_there():
    for model in ("faster_rcnn", "mask_rcnn", "retinanet"):
        for depth in (50, 101):
            for eca in ("", "_eca"):
                backbone = load_config(f"{model}_rla{depth}{eca}_coco").model.backbone
                assert (backbone.depth, backbone.get("eca", False)) == (depth, bool(eca))
                assert f"resnet{depth}." in backbone.init_cfg.checkpoint


@pytest.mark.parametrize("name", ONE_OF_EACH_MODEL.values())
def test_it_builds_without_the_network(name, monkeypatch):
    monkeypatch.setattr("mmvisreason.weights.reader._download", pytest.fail)
    # Drawing weights is half of the time, even where they have no values.
    for draw in ("kaiming_normal_", "kaiming_uniform_"):
        monkeypatch.setattr(torch.nn.init, draw, lambda tensor, *_, **__: tensor)
    cfg = load_config(CONFIGS[name])
    init_default_scope(cfg.default_scope)
    with torch.device("meta"):
        model = MODELS.build(cfg.model)
    assert any(parameter.requires_grad for parameter in model.backbone.parameters())
    widths = choose_task(cfg).input_widths(cfg, getattr(model.backbone, "widths", [512]))
    assert {key: lookup(cfg, key) for key in widths} == widths
    assert widths or "ivr_r" in name


def test_each_scales_its_recipe():
    assert [name for name, cfg in CONFIGS.items() if not cfg.auto_scale_lr.enable] == []


def test_each_may_be_built_from_a_checkpoint():
    for name, cfg in CONFIGS.items():
        assert unlisted(for_prediction(cfg.to_dict(), name)) is None, name


@pytest.mark.parametrize("ranks", [1, 8, 64])
@pytest.mark.parametrize("name", IN_STEPS)
def test_a_recipe_in_steps_sees_the_same_images(name, ranks):
    recipe, cfg = CONFIGS[name], load_config(CONFIGS[name])
    scale_to_batch(cfg, TrainFlags(), ranks)
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(5e-4 * ranks)
    assert cfg.train_cfg.max_iters * ranks == recipe.train_cfg.max_iters
    drops = [step * ranks for step in cfg.param_scheduler[1].milestones]
    assert drops == pytest.approx(recipe.param_scheduler[1].milestones, abs=ranks)


@pytest.mark.parametrize("ranks", [1, 8, 64])
@pytest.mark.parametrize("name", sorted(set(DETECTORS) - set(IN_STEPS)))
def test_a_detectors_rate_and_images_seen(name, ranks):
    recipe, cfg = CONFIGS[name], load_config(CONFIGS[name])
    scale_to_batch(cfg, TrainFlags(), ranks)
    ratio = ranks * cfg.train_dataloader.batch_size / recipe.auto_scale_lr.base_batch_size
    before = recipe.optim_wrapper.optimizer
    expected = before.lr * (ratio if before.type == "SGD" else math.sqrt(ratio))
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(expected)
    assert cfg.train_cfg.max_epochs == recipe.train_cfg.max_epochs  # So the images are the same.
    assert cfg.param_scheduler[1:] == recipe.param_scheduler[1:]
    warm_up = cfg.param_scheduler[0].end / recipe.param_scheduler[0].end
    assert warm_up > 1 if ratio > 1 else warm_up * ratio == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("ranks", [1, 8, 64])
@pytest.mark.parametrize("name", sorted(set(NAMES) - set(DETECTORS)))
def test_a_classifiers_rate_and_images_seen(name, ranks):
    recipe, cfg = CONFIGS[name], load_config(CONFIGS[name])
    set_batch(cfg, None, ranks, shared=True)
    scale_to_batch(cfg, TrainFlags(), ranks)
    total, wanted = ranks * cfg.train_dataloader.batch_size, recipe.auto_scale_lr.base_batch_size
    assert abs(total - wanted) < ranks
    before = recipe.optim_wrapper.optimizer
    expected = before.lr * (total / wanted) ** (1 if before.type == "SGD" else 0.5)
    assert cfg.optim_wrapper.optimizer.lr == pytest.approx(expected)
    assert cfg.train_cfg.max_epochs == recipe.train_cfg.max_epochs


@pytest.mark.parametrize(
    ("name", "stock"),
    [
        ("faster_rcnn_r50_coco", "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"),
        ("mask_rcnn_r50_coco", "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"),
        ("retinanet_r50_coco", "retinanet/retinanet_r50_fpn_1x_coco.py"),
    ],
)
def test_the_baselines_are_mmdets_recipe(tmp_path, name, stock):
    ours, theirs = load_config(name), load_config(write_config(tmp_path, "", f"mmdet::{stock}"))
    assert ours.optim_wrapper.optimizer == theirs.optim_wrapper.optimizer
    assert ours.auto_scale_lr.base_batch_size == theirs.auto_scale_lr.base_batch_size
    pairs = [
        (ours.train_cfg, theirs.train_cfg),
        *zip(ours.param_scheduler, theirs.param_scheduler, strict=True),
    ]
    for mine, reference in pairs:
        assert dict(mine).items() <= dict(reference).items()

    def plain(node):
        defaults = dict(ignore_iof_thr=-1, neg_pos_ub=-1, debug=False, _scope_="mmdet")
        if not isinstance(node, dict):
            return node
        return {k: plain(v) for k, v in node.items() if (k, v) not in list(defaults.items())}

    for key in ("train_cfg", "test_cfg"):
        assert plain(ours.model[key]) == plain(theirs.model[key])
    with torch.device("meta"):
        init_default_scope("mmdet")
        models = [MODELS.build(cfg.model) for cfg in (ours, theirs)]
    layouts = [{n: (p.shape, p.requires_grad) for n, p in m.named_parameters()} for m in models]
    assert layouts[0] == layouts[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in DETECTORS if not _is_a_twin(name)])
def test_a_detector_takes_a_training_step(name, scenes, tmp_path):
    cfg = load_config(name)
    for step in cfg.train_dataloader.dataset.pipeline:
        if "scale" in step:
            step.scale = (128, 96)
    if "roi_head" in cfg.model:
        cfg.model.train_cfg.rcnn.sampler.num = 16
    apis.train(
        cfg, data_root=scenes, work_dir=tmp_path, pretrained="none", max_iters=1, validate=False
    )
    (saved,) = tmp_path.glob("*.pth")
    content = load(saved)
    saved.unlink()
    assert content["meta"]["iter"] == 1
    assert content["optimizer"]["state"]
