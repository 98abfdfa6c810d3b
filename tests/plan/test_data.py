import shutil

import pytest

from mmvisreason.config.loading import load_config
from mmvisreason.datasets.scenes import write_scenes
from mmvisreason.errors import InputError
from tests.runs import CONFIG, editing, planned, train, write_config

COCO = "mask_rcnn_rla50_coco"
STOCK = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"
CLASSES = ["disc", "triangle", "star"]


def prepared(root, options=None, config=CONFIG, splits=None):
    plan, cfg = planned(root, options, config, splits)
    return cfg, "\n".join(plan.summary)


def test_the_data_gives_the_classes_and_every_heads_count(scenes):
    cfg, log = prepared(scenes, {"model.roi_head.bbox_head.num_classes": 4}, COCO)
    assert cfg.val_dataloader.dataset.metainfo.classes == CLASSES
    assert cfg.model.roi_head.bbox_head.num_classes == cfg.model.roi_head.mask_head.num_classes == 3
    assert "bbox_head (from 4)" in log
    assert "mask_head (from 80)" in log
    assert "Instances per class" in log


@pytest.mark.parametrize("key", ["metainfo.classes", "train_dataloader.dataset.metainfo.classes"])
def test_a_misspelt_class_gets_the_nearest_spelling(scenes, key):
    with pytest.raises(InputError, match=r"classes: 'Disc'.*data: 'disc'.*Did you mean 'disc'"):
        prepared(scenes, {key: ["Disc", "triangle", "star"]})


def test_classes_on_a_wrapper_reach_the_data_set(scenes):
    inner = load_config(CONFIG).train_dataloader.dataset
    wrapper = dict(_delete_=True, type="RepeatDataset", times=2, dataset=inner)
    cfg, _ = prepared(
        scenes, {"train_dataloader.dataset": wrapper | dict(metainfo=dict(classes=["star"]))}
    )
    assert cfg.train_dataloader.dataset.dataset.metainfo.classes == ["star"]
    assert cfg.model.roi_head.bbox_head.num_classes == 1


def test_two_statements_of_the_classes_must_agree(scenes):
    options = {
        "metainfo.classes": CLASSES,
        "val_dataloader.dataset.metainfo.classes": CLASSES[::-1],
    }
    with pytest.raises(InputError, match="State the classes once"):
        prepared(scenes, options)


def test_a_class_that_only_the_validation_set_has_is_refused(own_scenes):
    with editing(own_scenes, "val") as document:
        document["categories"].append(dict(id=9, name="moon"))
        document["annotations"][0]["category_id"] = 9
    with pytest.raises(InputError, match=r"instances_val\.json.*Only in the data: 'moon'"):
        prepared(own_scenes)


def test_the_roboflow_layout(own_scenes):
    (own_scenes / "val").rename(own_scenes / "valid")
    for split, folder in [("train", "train"), ("val", "valid")]:
        source = own_scenes / f"annotations/instances_{split}.json"
        source.rename(own_scenes / folder / "_annotations.coco.json")
    dataset = prepared(own_scenes)[0].val_dataloader.dataset
    assert (dataset.ann_file, dataset.data_prefix.img) == ("valid/_annotations.coco.json", "valid")


def test_testing_needs_only_the_validation_part(own_scenes):
    shutil.rmtree(own_scenes / "train")
    (own_scenes / "annotations/instances_train.json").unlink()
    cfg, _ = prepared(own_scenes, {"metainfo.classes": CLASSES[::-1]}, splits=["test"])
    assert cfg.test_dataloader.dataset.metainfo.classes == CLASSES[::-1]
    with pytest.raises(InputError, match="holds no `train` data"):
        prepared(own_scenes)


@pytest.mark.parametrize("base", [STOCK, f"mmvisreason::rla/{COCO}.py"])
def test_a_child_configs_data_root_moves_data_and_evaluator(scenes, tmp_path, base):
    cfg, _ = prepared(None, config=write_config(tmp_path, f"data_root = {str(scenes)!r}", base))
    assert (
        cfg.train_dataloader.dataset.data_root
        == cfg.val_dataloader.dataset.data_root
        == str(scenes)
    )
    assert cfg.val_evaluator.type == "mmvisreason.CocoMetric"
    assert "ann_file" not in cfg.val_evaluator


@pytest.mark.runs
def test_an_evaluator_left_on_another_file_stops_the_run_at_once(scenes, tmp_path):
    options = {f"{split}_dataloader.dataset.data_root": str(scenes) for split in ("train", "val")}
    options["val_evaluator.ann_file"] = str(scenes / "annotations/instances_train.json")
    with pytest.raises(InputError, match="evaluator's ann_file"):
        train(None, tmp_path, options)
    assert not list(tmp_path.glob("*.pth"))


def test_a_data_set_that_the_user_placed_stays_there(scenes, own_scenes, tmp_path):
    config = write_config(tmp_path, f"data_root = {str(scenes)!r}")
    cfg, _ = prepared(None, {"val_dataloader.dataset.data_root": str(own_scenes)}, config)
    assert cfg.train_dataloader.dataset.data_root == str(scenes)
    assert cfg.val_dataloader.dataset.data_root == str(own_scenes)


def test_the_users_file_names_never_give_way_to_the_validation_split(scenes, own_scenes):
    key = "test_dataloader.dataset.ann_file"
    with pytest.raises(InputError, match=r"There is no .*instances_test\.json"):
        prepared(scenes, {key: "annotations/instances_test.json"}, splits=["test"])
    elsewhere = str(own_scenes / "annotations/instances_val.json")
    assert f"5 images in {elsewhere}" in prepared(scenes, {key: elsewhere}, splits=["test"])[1]


@pytest.mark.parametrize("base", [STOCK, f"mmvisreason::rla/{COCO}.py"])
def test_a_data_set_placed_where_the_base_had_it_stays_there(scenes, tmp_path, monkeypatch, base):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes, "mine")
    write_scenes(tmp_path / "data/coco", "val2017", 2, seed=3)
    text = "data_root = 'mine'\nval_dataloader = dict(dataset=dict(data_root='data/coco'))"
    _, log = prepared(None, config=write_config(tmp_path, text, base))
    assert "8 images in mine/annotations/instances_train.json" in log
    assert "2 images in data/coco/annotations/instances_val2017.json" in log


def test_a_data_root_moves_what_followed_an_earlier_one(scenes, own_scenes, tmp_path):
    loaders = "train_dataloader = val_dataloader = dict(dataset=dict(data_root=data_root))"
    config = write_config(tmp_path, f"data_root = {str(scenes)!r}\n{loaders}")
    cfg, _ = prepared(None, {"data_root": str(own_scenes)}, config)
    assert cfg.val_dataloader.dataset.data_root == str(own_scenes)


def test_a_data_root_that_moves_nothing_is_refused(scenes, tmp_path):
    loaders = "train_dataloader = val_dataloader = test_dataloader"
    config = write_config(tmp_path, f"{loaders} = dict(dataset=dict(data_root={str(scenes)!r}))")
    with pytest.raises(InputError, match="`data_root` has no effect"):
        prepared(None, {"data_root": "elsewhere"}, config)


def joined(*places):
    inner = load_config(CONFIG).train_dataloader.dataset
    parts = [dict(inner, **place) for place in places]
    return {"train_dataloader.dataset": dict(_delete_=True, type="ConcatDataset", datasets=parts)}


def test_two_joined_folders_are_both_read_and_never_moved_to_one(scenes, tmp_path):
    write_scenes(tmp_path, "train", 3, seed=5)
    options = joined(dict(data_root=str(scenes)), dict(data_root=str(tmp_path)))
    assert "11 images in" in prepared(None, options, splits=["train"])[1]
    with pytest.raises(InputError, match="one data root cannot place them all"):
        prepared(scenes, options)


def test_two_joined_files_of_one_folder_move_together(scenes):
    other = dict(ann_file="annotations/instances_val.json", data_prefix=dict(img="val"))
    assert "13 images in" in prepared(scenes, joined({}, other), splits=["train"])[1]
    usual = dict(ann_file="annotations/instances_train2017.json", data_prefix=dict(img="train2017"))
    with pytest.raises(InputError, match="one data root cannot place them all"):
        prepared(scenes, joined({}, usual))
