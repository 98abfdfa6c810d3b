import json
import re

import numpy as np
import pytest
from pycocotools import mask as mask_tools
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmvisreason.cli import main
from mmvisreason.coco.annotations import read_coco
from mmvisreason.coco.detections import read_results
from mmvisreason.coco.scores import score
from mmvisreason.errors import InputError

HEIGHT, WIDTH = 160, 200


def polygon(rng, box):
    x, y, w, h = box
    corners = np.array([[x, y], [x + w, y], [x + w, y + h], [x, y + h]])
    return [(corners + rng.normal(0, 1, (4, 2))).ravel().tolist()]


def rle(polygons):
    encoded = mask_tools.merge(mask_tools.frPyObjects(polygons, HEIGHT, WIDTH))
    return dict(encoded, counts=encoded["counts"].decode())


def random_case(seed, keys):
    """Crowds, empty images, empty classes, tied scores, unsorted ids and over 100 detections."""
    rng = np.random.default_rng(seed)
    image_ids, category_ids = rng.permutation(50)[:8].tolist(), [9, 2, 5, 7]
    objects, results = [], []
    for image in image_ids[:-2]:
        for _ in range(rng.integers(1, 8)):
            box = np.concatenate(
                [rng.uniform(0, 60, 2), rng.uniform(4, 130) * rng.uniform(0.7, 1, 2)]
            )
            crowd, category = int(rng.random() < 0.2), int(rng.choice(category_ids[:3]))
            outline = polygon(rng, box)
            mask = rle(outline) if crowd else outline
            common = dict(image_id=image, category_id=category)
            area = float(mask_tools.area(rle(outline)))
            objects.append(
                dict(
                    common,
                    id=len(objects) + 1,
                    bbox=box.tolist(),
                    area=area,
                    iscrowd=crowd,
                    segmentation=mask,
                )
            )
            for _ in range(rng.choice([0, 1, 3, 120], p=[0.2, 0.4, 0.35, 0.05])):
                near = np.abs(box + rng.normal(0, 0.08 * box[2], 4))
                shapes = dict(bbox=near.tolist(), segmentation=rle(polygon(rng, near)))
                found = dict(common, score=round(rng.random(), 1), **{k: shapes[k] for k in keys})
                if rng.random() < 0.2:
                    found.update(
                        image_id=int(rng.choice(image_ids[1:])),
                        category_id=int(rng.choice(category_ids)),
                    )
                results.append(found)
    images = [dict(id=i, height=HEIGHT, width=WIDTH, file_name=f"{i}.jpg") for i in image_ids]
    categories = [dict(id=i, name=f"class {i}") for i in category_ids]
    return dict(images=images, annotations=objects, categories=categories), results


def ours(folder, truth, results, kind, **options):
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps(results))
    file = read_coco(folder / "truth.json")
    return score(file, read_results(folder / "results.json", file, kind), kind, **options)


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_the_published_figures(shared, tmp_path, kind):
    folder = shared / "data/coco_eval"
    files = ["instances_val2014_100.json", f"instances_val2014_fake{kind}100_results.json"]
    out = tmp_path / "scores.json"
    assert (
        main(["score", *(str(folder / f) for f in files), "--metric", kind, "--out", str(out)]) == 0
    )
    published = (folder / "val2014_fake_eval_res.txt").read_text().partition(f"type={kind}")[2]
    expected = re.findall(r"\] = (\d\.\d+)", published)[:12]
    assert len(expected) == 12
    assert [f"{value:.3f}" for value in json.loads(out.read_text()).values()][:12] == expected


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("bbox", ["bbox"]),
        ("bbox", ["segmentation"]),
        ("segm", ["segmentation"]),
        ("segm", ["bbox", "segmentation"]),
    ],
)
def test_random_results_score_as_in_pycocotools(tmp_path, seed, kind, keys):
    scores = ours(tmp_path, *random_case(seed, keys), kind)
    truth = COCO(tmp_path / "truth.json")
    reference = COCOeval(truth, truth.loadRes(str(tmp_path / "results.json")), kind)
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    np.testing.assert_allclose(list(scores.summary.values()), reference.stats, rtol=0, atol=1e-12)
    per_class = reference.eval["precision"][..., 0, -1].mean((0, 1))
    np.testing.assert_allclose(list(scores.per_class.values()), per_class, rtol=0, atol=1e-12)
    assert list(scores.per_class) == ["class 2", "class 5", "class 7", "class 9"]


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_no_detections_give_zero(tmp_path, kind):
    assert ours(tmp_path, random_case(0, [])[0], [], kind).summary["mAP"] == 0


def test_one_limit_governs_every_figure(tmp_path):
    boxes = [[10 * (i % 15), 10 * (i // 15), 8, 8] for i in range(150)]
    objects = [dict(id=i, image_id=0, category_id=0, bbox=box) for i, box in enumerate(boxes)]
    truth = dict(
        images=[dict(id=0, height=200, width=200)],
        categories=[dict(id=0, name="a")],
        annotations=objects,
    )
    perfect = [dict(item, score=1 - item["id"] / 1000) for item in objects]
    for limit, expected in [(100, 67 / 101), (300, 1)]:
        scores = ours(tmp_path, truth, perfect, "bbox", limit=limit)
        figures = [scores.summary["mAP"], scores.summary["mAP_50"], scores.per_class["a"]]
        assert figures == pytest.approx([expected] * 3)
        assert f"at most {limit} " in str(scores)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(image_id=777), r"detection \[1\] has image_id 777"),
        (dict(category_id=0), r"detection \[1\] has category_id 0"),
        (dict(score="nan"), r"detection \[1\] has a score that is not finite"),
        (dict(bbox=[5, 5, -2, 3]), r"detection \[1\] has the bbox"),
        (dict(score=float("nan")), r'on line 1 near .*"score": NaN'),
        (dict(bbox=[5, 5]), r"\$\[1\]\.bbox"),
        (dict(segmentation=None), r"detection \[1\] has no `segmentation`"),
        (dict(segmentation=dict(size=[3, 3], counts=[9])), r"has size \[3, 3\] on an image"),
        (dict(segmentation=dict(size=[HEIGHT, WIDTH], counts="52")), "do not add up"),
    ],
)
def test_a_bad_detection_is_named(tmp_path, change, message):
    truth, results = random_case(0, ["bbox", "segmentation"])
    results[1].update(change)
    with pytest.raises(InputError, match=message):
        ours(tmp_path, truth, results, "segm")
