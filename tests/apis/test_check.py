import shutil

import cv2
import numpy as np
import pytest

from mmvisreason import apis
from mmvisreason.cli import main
from mmvisreason.errors import InputError
from mmvisreason.images import BadImage, read_image
from tests.pictures import DAMAGE, as_jpeg, claim_size, zero_the_middle
from tests.runs import CONFIG, ROOT, editing, log_of, train

pytestmark = pytest.mark.runs

FLIPPING = [
    dict(type="LoadImageFromFile"),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]


@pytest.fixture
def check(capsys):
    def run(data, *arguments, config=CONFIG):
        status = main(["check", config, "--data-root", str(data), *arguments])
        return status, capsys.readouterr().out

    return run


def test_clean_data_passes_with_its_instances_counted(check, own_scenes):
    with editing(own_scenes, "train") as training, editing(own_scenes, "val") as validation:
        stars = [
            sum(a["category_id"] == 3 for a in d["annotations"]) for d in (training, validation)
        ]
    status, out = check(own_scenes)
    assert status == 0
    assert f"star {stars[0]} {stars[1]}" in " ".join(out.split())
    assert out.endswith("Errors: 0. Warnings: 0.\n")


def test_one_pass_lists_every_fault_and_changes_no_file(check, own_scenes):
    for number, damage in enumerate(DAMAGE.values(), 1):
        damage(own_scenes / f"train/{number:05}.png")
    zero_the_middle(own_scenes / "train/00006.png")
    claim_size(own_scenes / "train/00007.png", 30_000)
    as_jpeg(own_scenes / "val/00001.png", orientation=8)
    with editing(own_scenes, "train") as document:
        document["annotations"][1]["bbox"] = [1, 2]
        document["annotations"][3]["category_id"] = 77
        document["annotations"][5]["segmentation"] = []
        document["annotations"][7]["id"] = 1
    with editing(own_scenes, "val") as document:
        document["categories"][0]["name"] = "Disc"
        document["annotations"][2]["bbox"][2] = -4
        del document["images"][4]["height"]
    before = {path: path.read_bytes() for path in own_scenes.rglob("*.*")}
    options = ["model.rpn_head.in_channels=16", "optim_wrapper.optimizer.rate=1"]
    status, out = check(own_scenes, "--cfg-options", *options)
    assert status == 2
    expected = [f"train/{number:05}.png is" for number in range(1, 7)]
    expected += ["00007.png is over the limit", "val/00001.png has height and width (128, 96)"]
    expected += [
        "annotations[1].bbox",
        "has category_id 77",
        "annotations[5] (",
        "annotations[7] (",
    ]
    expected += ["Did you mean 'Disc'", "-4.0", "images[4]: Object missing"]
    expected += ["model.rpn_head.in_channels is 16", "keyword argument 'rate'"]
    assert {text: out.count(text) for text in expected} == dict.fromkeys(expected, 1)
    assert before == {path: path.read_bytes() for path in own_scenes.rglob("*.*")}


@pytest.mark.parametrize(("lost", "other"), [("train", "val"), ("val", "train")])
def test_one_split_is_checked_though_the_other_does_not_parse(check, own_scenes, lost, other):
    (own_scenes / f"annotations/instances_{lost}.json").write_text('{"images": [')
    (own_scenes / other / "00002.png").write_bytes(b"")
    status, out = check(own_scenes)
    assert status == 2
    assert f"instances_{lost}.json is not a COCO annotation file" in out
    assert f"{other}/00002.png is empty" in out


def test_only_a_test_set_may_be_unlabelled(check, own_scenes):
    with editing(own_scenes, "val") as document:
        del document["annotations"]
    assert check(own_scenes, "--splits", "train", "test")[0] == 0
    assert "no annotations to score against" in check(own_scenes)[1]


def test_what_may_be_meant_is_a_warning(own_scenes):
    shutil.copy(own_scenes / "train/00002.png", own_scenes / "val/00005.png")
    as_jpeg(own_scenes / "train/00003.png", orientation=3)
    as_jpeg(own_scenes / "train/00004.png")
    zero_the_middle(own_scenes / "train/00004.png")
    with editing(own_scenes, "train") as document:
        objects = [dict(a, id=None) for a in document["annotations"] if a["category_id"] != 2]
        objects[0]["area"] = 10**6
        objects[1]["bbox"][2] = 500
        same_box = dict(objects[2], category_id=4 - objects[2]["category_id"])
        document["annotations"] = [*objects, same_box, objects[3]]
        document["categories"].append(dict(id=9, name="Star"))
    problems = apis.check(CONFIG, data_root=own_scenes).problems
    assert not any(problem.fault for problem in problems)
    for what, record in [
        ("also trained on", f"val/00005.png equals {own_scenes}/train/00002.png"),
        ("EXIF orientation", "train/00003.png"),
        ("may show damage", "train/00004.png (Corrupt JPEG"),
        ("`area`", "annotations[0] "),
        ("reach out", "annotations[1] "),
        ("lie elsewhere", "annotations[1] "),
        ("repeat another's", f"annotations[{len(objects) + 1}] "),
        ("no object to train on", "'triangle'"),
        ("only in capitals", "'Star', 'star'"),
    ]:
        ((found,),) = [problem.records for problem in problems if what in problem.what]
        assert record in found


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("param_scheduler.0.type=LinearLr", "LinearLr is not in"),
        ("train_cfg.max_epochs=0", "max_epochs is 0"),
        ("load_from=absent.pth", "no weights file at absent.pth"),
        (
            "val_dataloader.dataset.pipeline.2.meta_keys=[img_id]",
            "'scale_factor' among any `meta_keys`",
        ),
        ("model.test_cfg.rcnn.score_thr=high", "trial of the model fails"),
        ("val_evaluator.proposal_nums=[100,300]", "Set `max_detections` instead"),
    ],
)
def test_a_fault_in_the_config(check, scenes, option, message):
    status, out = check(scenes, "--cfg-options", option)
    assert status == 2
    assert message in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.neck.in_channels": [256, 512, 1024, 2048]}, r"it is given \[64, 128, 256, 512\]"),
        ({"train_dataloader.dataset.pipeline.1.with_mask": False}, "loads no masks"),
        (
            {"val_dataloader.dataset.pipeline": FLIPPING},
            "is RandomFlip",
        ),
    ],
)
def test_a_run_makes_the_quick_checks_itself(scenes, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(scenes, tmp_path, options)


def test_a_run_that_validates_on_its_training_images_says_so(scenes, tmp_path):
    options = {"ann_file": "annotations/instances_train.json", "data_prefix.img": "train"}
    options = {f"val_dataloader.dataset.{key}": value for key, value in options.items()}
    train(scenes, tmp_path, options, max_iters=1)
    assert "8 of its images are also trained on" in log_of(tmp_path)


def test_class_folders(check, tmp_path):
    rng = np.random.default_rng(0)
    for name in ("train/ant/1", "train/ant/2", "train/bee/3", "val/ant/4", "val/bee/5"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"{tmp_path / name}.png", rng.integers(0, 255, (32, 32, 3), np.uint8))
    status, out = check(tmp_path, config="rla14_cifar10_small")
    assert status == 0
    assert "ant 2 1" in " ".join(out.split())
    zero_the_middle(tmp_path / "train/ant/2.png")
    claim_size(tmp_path / "val/bee/5.png", 13_000)
    shutil.copy(tmp_path / "train/bee/3.png", tmp_path / "val/ant/4.png")
    width = ["--cfg-options", "model.head.in_channels=7"]
    status, out = check(tmp_path, *width, config="rla14_cifar10_small")
    assert status == 2
    for text in ("2.png is damaged", "5.png is over the limit", "4.png equals", "in_channels is 7"):
        assert text in out


@pytest.mark.parametrize("side", [12_248, 60_000])
def test_a_huge_image_is_refused_undecoded(own_scenes, monkeypatch, side):
    claim_size(own_scenes / "val/00001.png", side)
    monkeypatch.delattr("mmcv.imfrombytes")
    with pytest.raises(BadImage, match="over the limit of 150 megapixels"):
        read_image(own_scenes / "val/00001.png")


def test_the_device_test_needs_no_config(capsys):
    assert main(["check", "--device"]) == 0
    assert "Collectives" in capsys.readouterr().out
    assert main(["check"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("mask_rcnn_rla50_pennfudan", "pennfudan"),
        ("ivr_r18_coco_small", "coco_boxes"),
        ("acnet_r18_cub_small", "cub_mini"),
        ("vsram_r18_cub_small", "cub_mini"),
        ("ram_mnist", "mnist"),
        ("vsram_cluttered_mnist", "mnist"),
    ],
)
def test_each_task_passes_on_real_data(check, shared, name, folder):
    status, out = check(shared / "data" / folder, config=name)
    assert status == 0, out
    assert "WARNING" not in out


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ("mask_rcnn_aognet12m_2x_coco", {}),
        (CONFIG, {"default_hooks.checkpoint.save_best": "bbox_map"}),
        (CONFIG, {"default_hooks.checkpoint.out_dir": "elsewhere"}),
        (CONFIG, {"train_dataloader.batchsize": 2}),
        (CONFIG, {"val_cfg.type": "TeacherStudentValLoop"}),
        (CONFIG, {"randomness.sed": 1}),
        (CONFIG, {"load_from": ROOT / "tests/engine/format_1.pth"}),
        (CONFIG, {"load_from": "s3://bucket/model.pth"}),
        (CONFIG, {"load_form": "model.pth"}),
    ],
)
def test_it_refuses_what_train_does_in_the_same_words(scenes, tmp_path, config, options):
    with pytest.raises(InputError) as refusal:
        apis.train(config, data_root=scenes, work_dir=tmp_path, cfg_options=options, max_iters=1)
    problems = apis.check(config, data_root=scenes, cfg_options=options).problems
    assert [str(problem) for problem in problems if problem.stops] == [str(refusal.value)]


def test_it_takes_trains_flags_and_downloads_nothing(check, scenes, monkeypatch):
    monkeypatch.setattr("mmvisreason.weights.reader._download", pytest.fail)
    flags = ["--pretrained", "hf://timm/resnet50.tv_in1k", "--epochs", "3", "--image-size", "64"]
    status, out = check(scenes, *flags, "--lr", "0.5", "--batch-size", "4")
    assert status == 0
    for text in ("backbone in hf://timm", "3 epochs of 2 steps", "val 64×64", "rate 0.5"):
        assert text in " ".join(out.split())
