"""The quirks of ADE20K's three releases."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from mmvisreason.prepare.label_images import regions_of
from tests.prepare.support import (
    SIZE,
    boxes,
    converted,
    line,
    one_object,
    painted,
    photograph,
    pixels_of,
    prepare,
    remarks,
    save,
    tight_box,
    write_2016,
)
from tests.runs import planned

pytestmark = pytest.mark.runs

STEM = "ADE_train_00000001"


@pytest.mark.parametrize("seed", range(20))
def test_regions_equal_pycocotools(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(seed % 2, rng.integers(2, 9), rng.integers(1, 12, 2)).astype(np.uint8)
    labels = np.pad(labels, rng.integers(3, size=(2, 2)) * (seed % 3 > 0))
    regions = regions_of(Image.fromarray(labels))
    assert list(regions) == sorted(set(labels.ravel().tolist()) - {0})
    for value, (bbox, area, mask) in regions.items():
        own = np.asfortranarray(labels == value)
        assert (list(bbox), area) == (tight_box(own), own.sum())
        assert mask["counts"].encode() == coco_mask.encode(own)["counts"]


class TestRelease2016:
    @pytest.fixture(autouse=True)
    def folders(self, tmp_path):
        self.root, self.out = tmp_path / "ADE20K_2016_07_26", tmp_path / "out"
        self.stem = self.root / "images/training/misc" / STEM

    def convert(self, lines, *levels, flags=()):
        write_2016(self.stem, lines, *levels)
        return prepare("ade", self.root, self.out, *flags)

    def test_the_raw_name_is_the_class_and_lines_may_be_untidy(self):
        lines = [
            ' 002 #  0 # 1 # car, auto # cars  # "parked, #2 in line"\r',
            "",
            "001 # 0 # 0 # car, auto # car # \x85",
            '003 # 0 # 0 # cafe, coffeehouse # café # ""',
            "  ",
        ]
        self.convert(lines, painted((170, 0, 0, 2, 2), (85, 4, 4, 3, 2), (255, 9, 9, 1, 1)))
        assert boxes(self.out) == [
            ("car", [4, 4, 3, 2]),
            ("cars", [0, 0, 2, 2]),
            ("café", [9, 9, 1, 1]),
        ]
        assert converted(self.out)["categories"][2]["wordnet_name"] == "car, auto"

    def test_a_fully_labelled_image_is_not_off_by_one(self):
        self.convert(
            [line(1, "sky"), line(2, "sea")], painted((128, 0, 0, 32, 24), (255, 0, 9, 32, 15))
        )
        assert boxes(self.out) == [("sky", [0, 0, 32, 9]), ("sea", [0, 9, 32, 15])]

    def test_pieces_stay_one_instance(self):
        blue = painted((255, 0, 0, 2, 2), (255, 30, 20, 2, 4))
        self.convert([line(1, "fence")], blue)
        (item,) = converted(self.out)["annotations"]
        assert (item["bbox"], item["area"]) == ([0, 0, 32, 24], 12)
        assert np.array_equal(pixels_of(item), blue > 0)

    def test_numbers_count_within_a_level_and_the_parent_covers_most(self):
        lines = [
            line(1, "car"),
            line(1, "door", 1),
            line(1, "handle", 2),
            line(2, "van"),
            line(2, "moon", 1),
        ]
        levels = [
            painted((128, 0, 0, 10, 10), (255, 10, 0, 10, 5)),
            painted((128, 8, 0, 6, 20), (255, 25, 0, 2, 2)),  # Mostly on no object.
            painted((255, 9, 1, 1, 1)),
        ]
        levels[0][5:10, :10] = 0
        self.convert(lines, *levels)
        found = [
            (a["name"], a["part_level"], a.get("parent_id"))
            for a in converted(self.out)["annotations"]
        ]
        assert found == [
            ("car", 0, None),
            ("van", 0, None),
            ("door", 1, 2),
            ("moon", 1, None),
            ("handle", 2, 3),
        ]
        self.convert(lines, *levels, flags=["--no-parts"])
        assert [name for name, _ in boxes(self.out)] == ["car", "van"]

    @pytest.mark.parametrize("count", [3, 300], ids=["one is hidden", "over 255"])
    def test_regions_that_do_not_match_the_lines_get_no_wrong_names(self, count):
        one_object(self.root, "training/ADE_train_00000002")
        blue = (np.arange(np.prod(SIZE)).reshape(SIZE) % min(count, 256)).astype(np.uint8)
        self.convert([line(n + 1, f"thing {n}") for n in range(count)], blue)
        assert [image["id"] for image in converted(self.out)["images"]] == ["ADE_train_00000002"]
        assert f"{STEM}_seg.png ({min(count - 1, 255)} regions, {count} lines)" in remarks(self.out)

    def test_a_level_of_parts_that_does_not_match_costs_only_itself(self):
        lines = [line(1, "car"), line(1, "door", 1), line(2, "wheel", 1), line(1, "handle", 2)]
        self.convert(lines, *[painted((255, 0, 0, 4, 4))] * 3)
        assert [(a["name"], a.get("parent_id")) for a in converted(self.out)["annotations"]] == [
            ("car", None),
            ("handle", None),
        ]
        assert f"{STEM}_parts_1.png" in remarks(self.out)

    def test_folders_have_any_depth_and_the_index_is_not_read(self):
        places = ["misc", "outliers/t-bar_lift", "f/forest/needleleaf"]
        for number, place in enumerate(places):
            one_object(self.root, f"training/{place}/ADE_train_0000000{number}")
        (self.root / "index_ade20k.mat").write_text("not read")
        (self.root / "images/training/misc/._ADE_train_00000009.jpg").write_text("macOS")
        assert prepare("ade", self.root, self.out) == 0
        paths = [self.out / "train" / image["file_name"] for image in converted(self.out)["images"]]
        assert [path.is_file() for path in paths] == [True] * 3

    @pytest.mark.parametrize(
        ("lines", "message"),
        [(["001 # 0 # car"], "_atr.txt, line 1 is not"), ([line(1, "a")] * 2, "line 2 repeats")],
    )
    def test_a_bad_line_is_named(self, capsys, lines, message):
        assert self.convert(lines, painted()) == 2
        assert message in capsys.readouterr().err


def record(id, name="car", level=0, whole=(), **more):
    return (
        dict(
            id=id,
            name=name,
            raw_name=name,
            name_ndx=401,
            hypernym=[],
            attributes=[],
            occluded=[],
            crop="0",
            parts=dict(part_level=level, ispartof=whole, hasparts=[]),
            polygon=dict(x=[0, 33, 33], y=[0, 0, 25]),  # Amodal, and beyond the image.
            instance_mask=f"{STEM}/instance_{id:03}_{STEM}.png",
        )
        | more
    )


class TestRelease2021:
    @pytest.fixture(autouse=True)
    def folders(self, tmp_path):
        self.root, self.out = tmp_path / "ADE20K_2021_17_01", tmp_path / "out"

    def convert(self, objects, masks):
        folder = self.root / "images/ADE/training/urban/street"
        photograph(folder / f"{STEM}.jpg")
        (self.root / "index_ade20k.pkl").write_text("not read")
        text = json.dumps(
            dict(annotation=dict(imsize=[*SIZE, 3], scene="street", object=objects)),
            ensure_ascii=False,
        )
        (folder / f"{STEM}.json").write_text(text, encoding="latin-1")
        for id, mask in masks.items():
            save(folder / record(id)["instance_mask"], mask)
        return prepare("ade", self.root, self.out)

    def test_a_list_of_one_is_its_element_and_the_text_is_latin_1(self):
        only = record(
            0, "café", hypernym="building", attributes="", occluded="yes", polygon=dict(x=1, y=2)
        )
        self.convert(only, {0: painted((255, 1, 2, 3, 4))})
        document = converted(self.out)
        assert boxes(self.out) == [("café", [1, 2, 3, 4])]
        assert document["categories"][0]["hypernyms"] == ["building"]
        assert (document["images"][0]["height"], document["images"][0]["width"]) == SIZE

    def test_ids_have_gaps_and_0_is_a_parent(self):
        objects = [
            record(7, "wheel", 1, 0),
            record(3, "van"),
            record(0, hypernym=["car", "vehicle"]),
            record(9, "rim", 2, 7),
        ]
        objects[2]["parts"]["hasparts"], objects[0]["parts"]["hasparts"] = 7, [9]
        self.convert(objects, dict.fromkeys([0, 3, 7, 9], painted((255, 1, 2, 3, 4))))
        document = converted(self.out)
        assert [item.get("parent_id") for item in document["annotations"]] == [3, None, None, 1]
        assert document["categories"][0]["hypernyms"] == ["vehicle"]
        assert [(r["subject"], r["object"]) for r in document["class_relations"]] == [
            ("wheel", "car"),
            ("rim", "wheel"),
        ]

    def test_only_visible_pixels_count_and_what_is_skipped_is_listed(self):
        objects = [
            record(0),
            record(1),
            record(2),
            record(3, instance_mask=[]),
            record(4, raw_name=[]),
            record(5, "wheel", 1, 1),
        ]
        partly = painted((128, 0, 0, 20, 20), (255, 1, 2, 3, 4))
        self.convert(objects, {0: partly, 1: painted((128, 0, 0, 5, 5)), 4: partly, 5: partly})
        assert boxes(self.out) == [("car", [1, 2, 3, 4]), ("wheel", [1, 2, 3, 4])]
        assert converted(self.out)["class_relations"] == []
        counts = [
            remarks(self.out).count(f"have no {what}") for what in ("visible", "mask", "name")
        ]
        assert counts == [1, 2, 1]

    def test_a_mask_of_another_size_is_refused(self, capsys):
        assert self.convert([record(0)], {0: painted((255, 1, 2, 3, 4)).T}) == 2
        assert f"instance_000_{STEM}.png has the size (32, 24)" in capsys.readouterr().err

    def test_a_bad_record_is_named(self, capsys):
        assert self.convert([record(0, raw_name=7)], {}) == 2
        assert "annotation.object[0].raw_name" in capsys.readouterr().err


class TestChallenge:
    @pytest.fixture(autouse=True)
    def release(self, tmp_path):
        self.root, self.out = tmp_path / "ADEChallengeData2016", tmp_path / "out"
        red = painted((2, 0, 0, 4, 4), (2, 4, 0, 4, 4), (1, 0, 9, 5, 5))
        green = painted((1, 0, 0, 4, 4), (2, 4, 0, 4, 4), (200, 0, 9, 5, 5))
        for folder, stem in (("training", STEM), ("validation", "ADE_val_00000001")):
            save(self.root / f"images/{folder}/{stem}.jpg", red)  # Greyscale, as a few are.
            save(self.root / f"annotations/{folder}/{stem}.png", red)
            save(
                self.root / f"annotations_instance/{folder}/{stem}.png",
                np.dstack([red, green, 0 * red]),
            )
        categories = [dict(id=id, name=name) for id, name in enumerate(["bed", "door", "flag"], 1)]
        (self.root / "imgCatIds.json").write_text(json.dumps(dict(categories=categories)))
        (self.root / "categoryMapping.txt").write_text(
            "Instance100\tSceneParse150\tFullADE\n1\t8\t165\n2\t15\t774,783\n3\t150\t954\n"
        )

    def test_ids_are_mmdets_but_annotations_start_at_1(self):
        assert prepare("ade", self.root, self.out, "--min-count", 5) == 0
        document = converted(self.out, "val")
        assert document["images"] == [
            dict(id="ADE_val_00000001", file_name="ADE_val_00000001.jpg", height=24, width=32)
        ]
        assert [category["id"] for category in document["categories"]] == [7, 14, 149]
        assert [item["id"] for item in document["annotations"]] == [1, 2, 3]
        assert boxes(self.out) == [
            ("door", [0, 0, 4, 4]),
            ("door", [4, 0, 4, 4]),
            ("bed", [0, 9, 5, 5]),
        ]

    def test_a_greyscale_photograph_loads_in_three_channels(self):
        prepare("ade", self.root, self.out)
        plan, _ = planned(
            self.out, {"train_dataloader.dataset.filter_cfg": None}, "mask_rcnn_r50_ade"
        )
        sample = plan.datasets["train"][0]
        assert len(sample["inputs"]) == 3
        assert sample["data_samples"].gt_instances.labels.tolist() == [1, 1, 0]

    @pytest.mark.parametrize(
        "name", ["annotations_instance", "imgCatIds.json", "categoryMapping.txt"]
    )
    def test_a_missing_download_is_named(self, capsys, name):
        (self.root / name).rename(self.root / "gone")
        assert prepare("ade", self.root, self.out) == 2
        assert f"lacks {name}" in capsys.readouterr().err
