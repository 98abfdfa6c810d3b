import pickle
import shutil

import cv2
import numpy as np
import pytest
import torch

from mmvisreason import apis
from mmvisreason.catalog import shipped_configs
from mmvisreason.config.loading import load_config
from mmvisreason.errors import InputError
from tests.runs import load, planned

COLOURS = dict(blue=(220, 0, 0), green=(0, 220, 0), red=(0, 0, 220))
CONFIG = "aognet_cifar10_small"
CLASSIFIERS = [name for name in shipped_configs() if "_in1k" in name or "_cifar" in name]
BACKBONE = {
    "model.backbone.arch": "1m",
    "model.backbone.stem_channels": 8,
    "model.backbone.channels": (8, 16),
    "model.backbone.words": (1, 2),
    "model.backbone.blocks": (1, 1),
}
TINY = BACKBONE | {
    "model.head.in_channels": 16,
    "train_dataloader.batch_size": 6,
    "auto_scale_lr.base_batch_size": 6,
    "train_cfg.max_epochs": 12,
    "default_hooks.checkpoint.interval": 12,
}


def write_colours(root):
    rng = np.random.default_rng(0)
    for split, count in (("train", 6), ("val", 2)):
        for name, colour in COLOURS.items():
            (root / split / name).mkdir(parents=True)
            for index in range(count):
                image = (colour + rng.integers(30, size=(20 + index, 40, 3))).astype(np.uint8)
                cv2.imwrite(str(root / split / name / f"{index}.png"), image)
    return root


@pytest.fixture
def colours(tmp_path):
    return write_colours(tmp_path / "data")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    scores = apis.train(CONFIG, data_root=write_colours(folder), work_dir=folder, cfg_options=TINY)
    assert scores == {"accuracy/top1": 100}
    return folder / "epoch_12.pth"


def score(checkpoint, root, config=CONFIG):
    return apis.test(config, checkpoint, data_root=root, work_dir=root / "out", cfg_options=TINY)


def test_a_checkpoint_scores_by_name_without_the_training_data(checkpoint, colours):
    shutil.rmtree(colours / "train")
    shutil.rmtree(colours / "val/blue")
    assert score(checkpoint, colours, checkpoint.with_name(f"{CONFIG}.py")) == {
        "accuracy/top1": 100
    }
    (colours / "val/red").rename(colours / "val/blue")
    assert score(checkpoint, colours) == {"accuracy/top1": 50}


def test_a_file_without_names_takes_those_of_the_data(checkpoint, colours):
    state = load(checkpoint)["state_dict"]
    flat = {"module.network." + key.partition(".")[2]: value for key, value in state.items()}
    torch.save(dict(state_dict=flat), colours / "w.pth.tar")
    assert score(colours / "w.pth.tar", colours) == {"accuracy/top1": 100}
    shutil.rmtree(colours / "val/blue")
    with pytest.raises(InputError, match=r"has 3 classes and does not name them.* has 2"):
        score(colours / "w.pth.tar", colours)


def test_a_classifier_starts_a_detector(checkpoint, scenes, tmp_path):
    options = BACKBONE | {
        "model.backbone.frozen_stages": 2,
        "model.neck.in_channels": [8, 16],
        "model.roi_head.bbox_roi_extractor.featmap_strides": [1, 2],
        "model.roi_head.mask_roi_extractor.featmap_strides": [1, 2],
        "model.rpn_head.anchor_generator.strides": [1, 2, 4, 8, 16],
        "train_dataloader.batch_size": 1,
    }
    apis.train(
        "mask_rcnn_aognet_scenes",
        data_root=scenes,
        work_dir=tmp_path,
        pretrained=str(checkpoint),
        max_iters=1,
        validate=False,
        cfg_options=options,
    )
    before, after = (load(path)["state_dict"] for path in (checkpoint, tmp_path / "iter_1.pth"))
    assert all(torch.equal(after[key], before[key]) for key in before if "backbone." in key)


def test_an_aognet_detector_without_weights_gives_three_ways_on(scenes, tmp_path):
    with pytest.raises(InputError, match=r"pth\.tar.*aognet12m_in1k.*scratch") as error:
        apis.train("mask_rcnn_aognet40m_coco", data_root=scenes, work_dir=tmp_path)
    words = {word.strip("`,.") for word in str(error.value).split()}
    assert len(words & set(shipped_configs())) == 3


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (lambda d: (d / "val/green").rename(d / "val/gren"), {}, "'gren' for 'green'"),
        (lambda d: (d / "val/grey").mkdir(), {}, "Only in the data: 'grey'"),
        (lambda d: shutil.rmtree(d / "val"), {}, "no `val` data.*--no-validate"),
        (shutil.rmtree, {}, "does not exist.*--data-root"),
        (str, {"metainfo.classes": ["red", "pink"]}, "Only among the classes: 'pink'"),
    ],
)
def test_a_fault_in_the_data_is_named(colours, edit, options, message):
    edit(colours)
    with pytest.raises(InputError, match=message):
        planned(colours, options, CONFIG)


def test_stated_classes_must_be_the_checkpoints(checkpoint, colours):
    with pytest.raises(InputError, match="The weights know the classes 'blue'"):
        score(checkpoint, colours, load_config(CONFIG, {"metainfo.classes": ["red"]}))


def test_one_set_of_class_folders_is_not_validated_on(colours):
    with pytest.raises(InputError, match="Divide it"):
        planned(colours / "train", config=CONFIG)


def test_the_data_root_key_moves_only_what_the_user_has_not_placed(colours, tmp_path):
    other = write_colours(tmp_path / "other")
    options = {"data_root": str(colours), "val_dataloader.dataset.data_root": str(other)}
    for flag, expected in ((None, [colours, other]), (str(colours), [colours, colours])):
        _, cfg = planned(flag, options, CONFIG)
        roots = [cfg[f"{split}_dataloader"].dataset.data_root for split in ("train", "val")]
        assert roots == list(map(str, expected))


def test_a_stock_data_set_must_number_the_classes_alike(colours):
    cfg = load_config(CONFIG)
    for split in ("train", "val"):
        cfg[f"{split}_dataloader"].dataset = dict(
            type="CustomDataset", data_prefix=split, pipeline=[]
        )
    _, settled = planned(colours, config=cfg)
    assert (settled.metainfo.classes, settled.model.head.num_classes) == (list(COLOURS), 3)
    shutil.rmtree(colours / "val/blue")
    with pytest.raises(InputError, match="numbers the classes 'green', 'red'"):
        planned(colours, config=cfg)


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_takes_a_training_step(name, colours, monkeypatch):
    monkeypatch.setattr(
        "mmvisreason.engine.checkpoint_hook.write_checkpoint", lambda *_, **__: None
    )
    cfg = load_config(name)
    assert cfg.train_dataloader.batch_size == cfg.auto_scale_lr.base_batch_size
    cfg.train_dataloader.batch_size = 2
    for step in [*cfg.train_dataloader.dataset.pipeline, *cfg.val_dataloader.dataset.pipeline]:
        if "backend" in step or step.type == "CenterCrop":
            step["scale" if "scale" in step else "crop_size"] = 32
    assert "accuracy/top1" in apis.train(cfg, data_root=colours, work_dir=colours, max_iters=1)


def test_the_detectors_test_flags(checkpoint, colours):
    options = dict(data_root=colours, work_dir=colours / "out", cfg_options=TINY)
    with pytest.raises(InputError, match="is for detectors"):
        apis.test(CONFIG, checkpoint, tta=True, **options)
    apis.test(CONFIG, checkpoint, out=colours / "out.pkl", **options)
    samples = pickle.loads((colours / "out.pkl").read_bytes())
    assert samples
    assert all(sample["pred_label"] == sample["gt_label"] for sample in samples)
