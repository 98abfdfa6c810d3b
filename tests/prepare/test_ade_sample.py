"""The three real images of the 2021 release."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmvisreason.config.loading import load_config
from mmvisreason.config.nodes import walk
from mmvisreason.knowledge import build_graph
from tests.knowledge.support import links
from tests.prepare.support import converted, pixels_of, prepare, remarks, save, tight_box
from tests.runs import CONFIG, ROOT, finish, load, start


@pytest.fixture(scope="module")
def sample(shared):
    return shared / "data/ade20k_sample"


@pytest.fixture(scope="module")
def records(sample):
    """Each record with the path of its JSON file."""
    return [
        (path, record)
        for path in sorted(sample.rglob("*.json"))
        for record in json.loads(path.read_text())["annotation"]["object"]
    ]


@pytest.fixture(scope="module")
def out(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ade")
    assert prepare("ade", sample, folder, "--workers", 2) == 0
    return folder


def test_all_139_records_come_back(out, records):
    document = converted(out)
    sizes = [(image["width"], image["height"]) for image in document["images"]]
    assert sizes == [(2048, 1536), (2200, 1650), (2200, 1467)]
    items = document["annotations"]
    assert [item["id"] for item in items] == list(range(1, 140))
    levels = Counter((item["image_id"], item["part_level"]) for item in items)
    assert [levels[key] for key in sorted(levels)] == [51, 14, 5, 34, 3, 24, 8]
    number = {(path, record["id"]): n for n, (path, record) in enumerate(records, 1)}
    for item, (path, record) in zip(items, records, strict=True):
        visible = np.array(Image.open(path.parent / record["instance_mask"])) == 255
        assert (item["image_id"], item["name"]) == (path.stem, record["raw_name"])
        assert np.array_equal(pixels_of(item), visible)
        assert (item["bbox"], item["area"]) == (tight_box(visible), np.count_nonzero(visible))
        whole = record["parts"]["ispartof"]
        assert item.get("parent_id") == (None if whole == [] else number[path, whole])
    assert remarks(out).count("not on disk") == 3


def test_the_graph_has_the_samples_parts(out):
    graph = build_graph([out / "annotations/instances_train.json"])
    assert links(graph, "is-part-of")["wheel", "car"] > 0.5
    assert links(graph, "plural-form")["cars", "car"] == 1


def test_the_authors_lists_give_1484_classes(sample, shared, tmp_path):
    assert (
        prepare(
            "ade",
            sample,
            tmp_path,
            "--lists",
            shared / "data/ivr_ade_split",
            "--min-count",
            5,
            "--no-parts",
        )
        == 0
    )
    names = [category["name"] for category in converted(tmp_path)["categories"]]
    assert (len(names), names[0]) == (1484, "acropolis")


def test_the_2016_reader_agrees_on_the_real_pngs(sample, out, tmp_path):
    """The releases share these PNGs. The text files are written here, from each region's record."""
    items = converted(out)["annotations"]
    folder = tmp_path / "2016/images/training/s/street"
    folder.mkdir(parents=True)
    expected = []
    for path in sorted(sample.rglob("*_seg.png")):
        stem, lines = path.name.removesuffix("_seg.png"), []
        for level, png in enumerate([path, *sorted(path.parent.glob(f"{stem}_parts_*"))]):
            blue = np.array(Image.open(shutil.copy(png, folder)))[..., 2].copy(order="F")
            own = [
                item for item in items if (item["image_id"], item["part_level"]) == (stem, level)
            ]
            own.sort(key=lambda item: np.bincount(blue.T[pixels_of(item).T]).argmax())
            lines += [f"{n} # {level} # 0 # # {item['name']} #" for n, item in enumerate(own, 1)]
            expected += own
        (folder / f"{stem}_atr.txt").write_text("\n".join(lines))
    assert prepare("ade", tmp_path / "2016", tmp_path / "out") == 0
    pairs = list(zip(converted(tmp_path / "out")["annotations"], expected, strict=True))
    assert sum(own["segmentation"] == other["segmentation"] for own, other in pairs) == 134
    number = {own["id"]: other["id"] for own, other in pairs}
    for own, other in pairs:
        assert own["name"] == other["name"]
        assert number.get(own.get("parent_id")) == other.get("parent_id")


@pytest.mark.slow
def test_it_trains_and_scores_on_two_ranks(sample, shared, tmp_path):
    """The demo's model under ADE20K's data settings, with the authors' classes."""
    release = tmp_path / "data/ADE20K_2021_17_01"
    for split in ("training", "validation"):
        for path in sample.rglob("*.*"):
            if path.name.startswith(("ADE_", "instance_")):
                copy = release / "images/ADE" / split / str(path).partition("/training/")[2]
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
                if path.name.endswith("_seg.png"):
                    save(
                        copy.with_name(path.name.replace("_seg.png", ".jpg")),
                        np.array(Image.open(path)),
                    )
    lists = tmp_path / "lists"
    lists.mkdir()
    for name in ("objectnames.txt", "objectcounts.txt"):
        shutil.copyfile(shared / "data/ivr_ade_split" / name, lists / name)
    assert prepare("ade", release, tmp_path / "data/ade", "--lists", lists, "--min-count", 5) == 0

    cfg, tiny = load_config("mask_rcnn_rla50_ade"), load_config(CONFIG)
    tiny.model.test_cfg.rcnn = cfg.model.test_cfg.rcnn
    cfg.model, cfg.optim_wrapper, cfg.randomness = tiny.model, tiny.optim_wrapper, dict(seed=0)
    cfg.param_scheduler = [dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=10)]
    cfg.auto_scale_lr.base_batch_size = 4
    cfg.train_cfg.update(max_epochs=1)
    for _, node in walk([cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader]):
        if "scale" in node:
            node["scale"] = (192, 144)
    loader = cfg.train_dataloader
    loader.dataset = dict(type="RepeatDataset", times=80, dataset=loader.dataset)
    cfg.dump(tmp_path / "tiny.py")

    def run(script, *arguments):
        finish(start(ROOT / "tools" / script, "tiny.py", *arguments, cwd=tmp_path))
        return json.loads((tmp_path / arguments[-1] / "metrics.json").read_text())

    trained = run("dist_train.sh", 2, "--work-dir", "run")  # From the config's own data/ade.
    assert len(load(tmp_path / "run/epoch_1.pth")["meta"]["dataset_meta"]["classes"]) == 1484
    (tmp_path / "data").rename(tmp_path / "moved")
    tested = run(
        "dist_test.sh", "run/epoch_1.pth", 2, "--data-root", "moved/ade", "--work-dir", "test"
    )
    truth = COCO(tmp_path / "moved/ade/annotations/instances_val.json")
    truth.dataset["info"] = {}
    for kind in ("bbox", "segm"):
        peer = COCOeval(truth, truth.loadRes(str(tmp_path / f"test/results.{kind}.json")), kind)
        peer.params.catIds = sorted({item["category_id"] for item in truth.anns.values()})
        peer.evaluate(), peer.accumulate(), peer.summarize()
        key = f"coco/{kind}_mAP_50"
        assert trained[key] == tested[key] == pytest.approx(peer.stats[1])
        assert tested[key] > 0
