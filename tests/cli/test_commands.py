import json
import pickle

import pytest
import torch

from mmvisreason.cli import main
from tests.pictures import zero_the_middle
from tests.runs import CONFIG, SMALL_FLAGS, editing, load

pytestmark = pytest.mark.runs


@pytest.fixture
def run(scenes, tmp_path):
    def run(*arguments, options=()):
        common = ["--data-root", scenes, "--work-dir", tmp_path / "work", *SMALL_FLAGS, *options]
        return main(
            [
                str(word)
                for word in (
                    *arguments[:1],
                    *common,
                    "--amp" if arguments[0] == "train" else "--local_rank=0",
                    *arguments[1:],
                )
            ]
        )

    return run


def test_list(capsys):
    assert main(["list"]) == 0
    assert "faster_rcnn_rla50_coco" in capsys.readouterr().out.split()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["faster_rcnn_rla5_coco"], [], "Did you mean faster_rcnn_rla50_coco?"),
        ([CONFIG, "--data-root", "absent"], [], "absent does not exist"),
        ([CONFIG, "--pretrained", "absent.pth"], [], "no weights file at absent.pth"),
        ([CONFIG, "--pretrained", __file__], [], "not a readable checkpoint"),
        ([CONFIG, "--resume", "absent.pth"], [], "no weights file at absent.pth"),
        ([CONFIG, "--work-dir", "/proc/absent"], [], "Cannot write to /proc/absent"),
        ([CONFIG, "--launcher", "pytorch"], [], "needs torchrun"),
        ([CONFIG], ["metainfo.classes=[Star,disc]"], "Did you mean 'star' for 'Star'?"),
        ([CONFIG], ["model.backbone.dept=50"], "unexpected keyword argument 'dept'"),
        ([CONFIG], ["model.neck.type=Fpn"], "Fpn is not in the"),
        ([CONFIG], ["a=[1,2"], "--cfg-options"),
        ([CONFIG], ["train_cfg.val_interval=0"], "val_interval is 0"),
        ([CONFIG], ["optim_wrapper.optimizer.lr=fast"], "lr is 'fast'"),
    ],
)
def test_a_fault_is_one_line_and_status_2(run, capsys, arguments, options, message):
    assert run("train", *arguments, options=options) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert len(err.splitlines()) == 1
    assert "Epoch(train)" not in out


def test_testing_stops_on_any_missing_tensor(run, trained, tmp_path, capsys):
    content = load(trained / "epoch_3.pth")
    del content["state_dict"]["rpn_head.rpn_cls.bias"]
    torch.save(content, tmp_path / "less.pth")
    assert run("test", CONFIG, tmp_path / "less.pth") == 2
    assert "Missing: rpn_head.rpn_cls.bias" in capsys.readouterr().err


def test_test_writes_files_that_score_reads(run, scenes, trained, tmp_path):
    extras = ["--show-dir", tmp_path / "pictures", "--out", tmp_path / "out.pkl"]
    assert run("test", CONFIG, trained / "epoch_3.pth", *extras) == 0
    metrics = json.loads((tmp_path / "work/metrics.json").read_text())
    assert metrics == json.loads((trained / "metrics.json").read_text())
    again = {}
    for kind in ("bbox", "segm"):
        files = [scenes / "annotations/instances_val.json", tmp_path / f"work/results.{kind}.json"]
        assert (
            main(["score", *map(str, files), "--metric", kind, "--out", str(tmp_path / kind)]) == 0
        )
        again |= json.loads((tmp_path / kind).read_text())
    assert again == metrics
    assert len(list((tmp_path / "pictures").iterdir())) == 5
    assert [s["img_id"] for s in pickle.loads((tmp_path / "out.pkl").read_bytes())] == [
        1,
        2,
        3,
        4,
        5,
    ]


def test_the_dumped_config_tests_without_flags(trained, tmp_path):
    files = [trained / f"{CONFIG}.py", trained / "epoch_3.pth"]
    assert main(["test", *map(str, files), "--work-dir", str(tmp_path)]) == 0
    assert (tmp_path / "metrics.json").read_text() == (trained / "metrics.json").read_text()


def test_no_detections_give_zero(run, trained, tmp_path):
    assert (
        run("test", CONFIG, trained / "epoch_3.pth", options=["model.test_cfg.rcnn.score_thr=1.0"])
        == 0
    )
    assert json.loads((tmp_path / "work/metrics.json").read_text())["coco/segm_mAP"] == 0


def test_a_damaged_image_in_a_worker_is_one_line(run, own_scenes, trained, capsys):
    zero_the_middle(own_scenes / "val/00002.png")
    arguments = [CONFIG, trained / "epoch_3.pth", "--data-root", own_scenes]
    assert run("test", *arguments, options=["test_dataloader.num_workers=1"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"error: {own_scenes}")
    assert "val/00002.png is damaged" in line


def test_a_validation_file_without_masks_stops_before_training(run, own_scenes, capsys):
    with editing(own_scenes, "val") as document:
        del document["annotations"][3]["segmentation"]
    assert run("train", CONFIG, "--data-root", own_scenes) == 2
    assert "Epoch(train)" not in capsys.readouterr().out


def test_flip_augmentation_adds_the_mirror_images_boxes(run, trained, tmp_path):
    boxes_only = ["model.roi_head.mask_head=None", "test_evaluator.metric=bbox"]
    found = []
    for more in ([], ["--tta"]):
        assert run("test", CONFIG, trained / "epoch_3.pth", *more, options=boxes_only) == 0
        found.append(json.loads((tmp_path / "work/results.bbox.json").read_text()))
    assert len(found[0]) < len(found[1])
    assert run("test", CONFIG, trained / "epoch_3.pth", "--tta") == 2
