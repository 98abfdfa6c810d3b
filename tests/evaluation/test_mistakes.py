import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmvisreason.evaluation import mistakes
from mmvisreason.evaluation.mistakes import NOTHING, Answers


def objects_of(boxes, labels, crowds):
    rows = zip(boxes, labels, crowds, strict=True)
    return [dict(bbox=box, bbox_label=label, ignore_flag=crowd) for box, label, crowd in rows]


def test_each_kind_of_mistake():
    places = np.array([[x, 0, x + 10, 10] for x in range(0, 100, 20)], float)
    objects = objects_of(places[:4], [0, 0, 1, 1], [0, 0, 0, 1])
    # A wrong label that outscores the right one, a mix-up, one in a crowd, and one on nothing.
    found = Answers(np.array([1, 0, 2, 1, 2]), np.linspace(0.9, 0.5, 5), places[[0, 0, 1, 3, 4]])
    matched = mistakes.match(found, objects)
    pairs = [(NOTHING, 1), (0, 0), (0, 2), (NOTHING, 2), (1, NOTHING)]
    assert mistakes.confusions([matched]) == dict.fromkeys(pairs, 1)
    nothing = Answers(found.labels[:0], found.scores[:0], places[:0])
    images = [mistakes.match(nothing, []), mistakes.match(nothing, objects), matched]
    assert mistakes.worst(images, 5) == [2, 1]


@pytest.mark.parametrize("seed", range(5))
def test_the_right_ones_are_those_that_coco_counts(seed):
    rng = np.random.default_rng(seed)
    boxes = np.hstack([rng.uniform(0, 20, (70, 2)), rng.uniform(15, 25, (70, 2))])
    labels, scores, crowds = rng.integers(3, size=70), rng.random(70), rng.random(70) < 0.1
    records = [
        dict(id=at + 1, image_id=1, category_id=int(labels[at]), bbox=box, area=400)
        | dict(score=scores[at], iscrowd=int(crowds[at]))
        for at, box in enumerate(boxes.tolist())
    ]
    truth = COCO()
    categories = [dict(id=label) for label in range(3)]
    truth.dataset = dict(images=[dict(id=1)], categories=categories, annotations=records[:30])
    truth.createIndex()
    coco = COCOeval(truth, truth.loadRes(records[30:]), "bbox")
    coco.evaluate()

    boxes[:, 2:] += boxes[:, :2]
    objects = objects_of(boxes[:30], labels[:30], crowds[:30])
    pairs = mistakes.confusions(
        [mistakes.match(Answers(labels[30:], scores[30:], boxes[30:]), objects)]
    )
    for label, theirs in enumerate(coco.evalImgs[::4]):
        counted = ~theirs["dtIgnore"][0]
        assert pairs[label, label] == (theirs["dtMatches"][0][counted] > 0).sum()
        assert sum(n for (_, own), n in pairs.items() if own == label) == counted.sum()


def test_a_classifiers_curves_are_the_plain_ones():
    rng = np.random.default_rng(0)
    scores, truth = rng.random((60, 4)), rng.integers(1, 4, 60)
    parts = zip(np.split(truth, 6), np.split(scores, 6), strict=True)
    curves = mistakes.one_against_rest([Answers(None, None, None, *part) for part in parts])
    assert list(curves.precision) == [1, 2, 3]
    for label, curve in curves.precision.items():
        found = (truth == label)[np.argsort(-scores[:, label])].cumsum()
        precision = found / np.arange(1, 61)
        assert curve.tolist() == [precision[100 * found >= n * found[-1]].max() for n in range(101)]
        at_hits = [precision[found > n].max() for n in range(found[-1])]
        assert curves.average_precision[label] == pytest.approx(np.mean(at_hits))
