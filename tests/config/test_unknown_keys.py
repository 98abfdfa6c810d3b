"""A key that MMEngine would accept and never read is applied or refused."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from mmengine import Config

from mmvisreason.catalog import find_config
from mmvisreason.cli import main
from mmvisreason.config.unknown_keys import checked_settings
from mmvisreason.errors import InputError
from tests.runs import CONFIG, planned, write_config

COCO = "mmvisreason::rla/mask_rcnn_rla50_coco.py"
STOCK = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"
RTMDET = "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py"
SMALL = """[dict(type='LoadImageFromFile'), dict(type='Resize', scale=(64, 48), keep_ratio=True),
    dict(type='PackDetInputs')]"""


def scale(cfg, split):
    return next(s.scale for s in cfg[f"{split}_dataloader"].dataset.pipeline if "scale" in s)


@pytest.mark.parametrize(
    ("option", "meant"),
    [
        ("max_epochs=24", "`train_cfg.max_epochs`, or `--epochs`"),
        ("epochs=24", "`train_cfg.max_epochs`, or `--epochs`"),
        ("optimizer.lr=0.0001", "`optim_wrapper.optimizer.lr`, or `--lr`"),
        ("lr=0.0001", "`optim_wrapper.optimizer.lr`, or `--lr`"),
        ("batch_size=4", "`train_dataloader.batch_size`, or `--batch-size`"),
        ("load_form=x.pth", "`load_from`"),
        ("seed=1", "`randomness.seed`"),
        ("train_dataloder.batch_size=4", "`train_dataloader.batch_size`, or `--batch-size`"),
        ("test_pipeline.1.scale=(64,48)", "`val_dataloader.dataset.pipeline.1.scale`"),
        ("auto_scale_lr.enabled=False", "`auto_scale_lr.enable`"),
        ("metainfo.CLASSES=[disc]", "`metainfo.classes`"),
        ("model.test_cfg.score_thr=0.3", "`model.test_cfg.rcnn.score_thr`"),
        ("model.test_cfg.rcnn.score_threshold=0.3", "`model.test_cfg.rcnn.score_thr`"),
        ("model.train_cfg.rcnn.sampler.nums=8", "`model.train_cfg.rcnn.sampler.num`"),
        ("model.test_cfg.rcnn.confidence=0.3", None),
        (
            "optim_wrapper.paramwise_cfg.norm_decay=0",
            "`optim_wrapper.paramwise_cfg.norm_decay_mult`",
        ),
        ("train_dataloader.dataset.filter_cfg.filter_empty=False", "filter_cfg.filter_empty_gt`"),
        ("zzz=1", None),
    ],
)
def test_an_option_without_effect_is_refused(capsys, tmp_path, option, meant):
    assert main(["train", CONFIG, "--work-dir", str(tmp_path), "--cfg-options", option]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"`{option.partition('=')[0]}` would have no effect" in line
    assert (
        re.search(f"Did you mean [^?]*{re.escape(meant)}\\?", line) if meant else "Did" not in line
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "meant"),
    [
        ({"model.backbone.hiden_channels": 4}, "model.backbone.hidden_channels"),
        ({"model.backbone.norm_cgf": None}, "model.backbone.norm_cfg"),
        ({"train_dataloader.batchsize": 4}, "train_dataloader.batch_size"),
    ],
)
def test_a_misspelt_argument_gets_its_spelling(scenes, option, meant):
    with pytest.raises(InputError, match=f"Did you mean `{meant}`"):
        planned(scenes, option)


@pytest.mark.parametrize(
    ("base", "text", "meant"),
    [
        (COCO, "load_form = 'x.pth'", "load_from"),
        (COCO, "max_epochs = 24", "train_cfg.max_epochs"),
        (COCO, "optimizer = dict(lr=0.1)", "optim_wrapper.optimizer.lr"),
        (COCO, "classes = ('cat', 'dog')", "metainfo.classes"),
        (COCO, f"train_pipeline = {SMALL}", "train_dataloader.dataset.pipeline"),
        (COCO, "model = dict(test_cfg=dict(max_per_img=5))", "model.test_cfg.rcnn.max_per_img"),
        (RTMDET, "max_epochs = 20", "train_cfg.max_epochs"),
        (RTMDET, "stage2_num_epochs = 1", None),
        (STOCK, "vis_backends = []", None),
    ],
)
def test_a_configs_key_without_effect_is_refused(tmp_path, base, text, meant):
    with pytest.raises(InputError, match=rf"child\.py: .* no effect.*{meant or ''}"):
        checked_settings(write_config(tmp_path, text, base), None)


@pytest.mark.parametrize(
    ("base", "text"),
    [
        (COCO, "note = 'second try'\nsize = 3"),
        (COCO, "max_epochs = 24\ntrain_cfg = dict(max_epochs=max_epochs + 1)"),
        (COCO, "classes = ('cat',)\nmetainfo = dict(classes=classes, palette=[(0, 0, 0)])"),
        (COCO, "model = dict(test_cfg=dict(rcnn=dict(for_my_own_head=1)))"),
        (RTMDET, "max_epochs = 20\ntrain_cfg = dict(max_epochs=20)"),
        (STOCK, "dataset_type = 'CocoDataset'\nbackend_args = None"),
    ],
)
def test_a_configs_own_variables_stay_legal(tmp_path, base, text):
    name = text.partition(" ")[0]
    assert name in checked_settings(write_config(tmp_path, text, base), None).cfg


def test_a_variable_may_be_for_a_later_file(tmp_path):
    (tmp_path / "numbers.py").write_text(f"_base_ = {COCO!r}\nmax_epochs = 24")
    child = write_config(tmp_path, "train_cfg = dict(max_epochs=_base_.max_epochs)", "numbers.py")
    assert checked_settings(child, None).cfg.train_cfg.max_epochs == 24
    with pytest.raises(InputError, match=r"Did you mean `train_cfg\.max_epochs`"):
        checked_settings(child, {"max_epochs": 30})


@pytest.mark.parametrize("base", [COCO, STOCK])
def test_a_pipeline_variable_reaches_the_loaders(tmp_path, base):
    in_file = checked_settings(write_config(tmp_path, f"test_pipeline = {SMALL}", base), None).cfg
    child = write_config(tmp_path, "", base)
    as_option = checked_settings(child, {"test_pipeline.1.scale": (64, 48)}).cfg
    edited = Config.fromfile(child)
    edited.test_pipeline[1].scale = (64, 48)
    for cfg in (in_file, as_option, checked_settings(edited, None).cfg):
        assert [scale(cfg, s) for s in ("train", "val", "test")] == [(1333, 800), *[(64, 48)] * 2]


def test_an_edit_from_python_is_checked_too():
    cfg = Config.fromfile(find_config(CONFIG))
    cfg.load_form = "x.pth"
    with pytest.raises(InputError, match="Did you mean `load_from`"):
        checked_settings(cfg, None)


def test_a_config_that_mmdet_dumped_keeps_its_stale_variables(tmp_path):
    cfg = Config.fromfile(write_config(tmp_path, "train_cfg = dict(max_epochs=5)", RTMDET))
    Config(cfg.to_dict(), format_python_code=False).dump(str(tmp_path / "dumped.json"))
    assert checked_settings(tmp_path / "dumped.json", None).cfg.max_epochs == 300


@pytest.mark.parametrize(
    ("options", "key", "value"),
    [
        (
            {"optim_wrapper.type": "AmpOptimWrapper", "optim_wrapper.dtype": "bfloat16"},
            "optim_wrapper",
            "bf16",
        ),
        ({"val_cfg.precision": "bf16"}, "val_cfg", "bf16"),
    ],
)
def test_a_configs_precision_is_applied(scenes, options, key, value):
    assert planned(scenes, options)[1][key].precision == value


@pytest.mark.parametrize(
    "options",
    [
        {"val_dataloader.drop_last": True},
        {"val_dataloader.sampler.type": "InfiniteSampler"},
        {"runner_type": "FlexibleRunner"},
        {"model_wrapper_cfg.type": "MMFullyShardedDataParallel"},
        {"default_hooks.checkpoint": None},
        {"knowledge_graph": "graph.json"},
    ],
)
def test_a_setting_that_a_run_cannot_follow_is_refused(scenes, options):
    with pytest.raises(InputError, match=next(iter(options))):
        planned(scenes, options)


@pytest.mark.slow
@pytest.mark.parametrize("package", ["mmdet", "mmpretrain"])
def test_the_first_config_of_each_upstream_folder_is_a_legal_base(tmp_path, package):
    folders = Path(find_spec(package).origin).parent.glob(".mim/configs/[!_]*")
    files = [
        min(found)
        for folder in folders
        if folder.name not in ("common", "replknet")  # No model, and MMEngine cannot read it.
        and (found := list(folder.glob("*coco.py")) or list(folder.glob("*in1k.py")))
    ]
    assert len(files) > 50
    for file in files:
        child = write_config(tmp_path, "data_root = 'mine'", str(file))
        assert checked_settings(child, {"default_hooks.logger.interval": 1}).cfg.model
