import shutil

import pytest

from mmvisreason.config.detection import prepare_data
from mmvisreason.config.loading import load_config
from mmvisreason.errors import InputError
from tests.runs import editing, train, write_config

COCO = "mask_rcnn_rla50_coco"
STOCK = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"
CLASSES = ["disc", "triangle", "star"]


def prepared(root, options=None, config=COCO, splits=("train", "val"), trained=None):
    cfg = load_config(config, options)
    return cfg, "\n".join(prepare_data(cfg, splits, root and str(root), trained))


def test_the_data_gives_the_classes_and_every_heads_count(scenes):
    cfg, log = prepared(scenes, {"model.roi_head.bbox_head.num_classes": 4})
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
    inner = load_config(COCO).train_dataloader.dataset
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
    with pytest.raises(InputError, match="checkpoint's classes"):
        prepared(scenes, {"metainfo.classes": CLASSES[::-1]}, splits=["test"], trained=CLASSES)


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
    cfg, _ = prepared(own_scenes, splits=["test"], trained=CLASSES[::-1])
    assert cfg.test_dataloader.dataset.metainfo.classes == CLASSES[::-1]
    with pytest.raises(InputError, match="no annotations for `train`"):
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
    elsewhere = str(own_scenes / "annotations/instances_train.json")
    assert f"8 images in {elsewhere}" in prepared(scenes, {key: elsewhere}, splits=["test"])[1]
