import numpy as np
import pytest
import torch

from mmvisreason.errors import InputError, RunError
from mmvisreason.evaluation import region_metric
from mmvisreason.evaluation.region_metric import RegionMetric, region_scores

CASE = [[0.7, 0.2, 0.1], [0.45, 0.5, 0.05], [0.3, 0.4, 0.3], [0.6, 0.35, 0.05], [0.1, 0.8, 0.1]]
LABELS = [0, 0, 1, 1, 1]


def scored(final, labels=LABELS, given=5, **options):
    metric = RegionMetric(**options)
    metric.dataset_meta = dict(classes=["cat", "a/b", "absent"])
    final = torch.tensor(final).view(-1, 3)
    found = dict(
        stages=["baseline", "local_1", "final"],
        probabilities=torch.stack([final.roll(1, 1), final, final], dim=1),
        truth=torch.tensor(labels, dtype=torch.int64),
        given=given,
    )
    metric.process(None, [dict(pred_instances=found)])
    return metric.compute_metrics(metric.results)


def test_the_worked_case():
    metrics = scored(CASE)
    wanted = dict(instance_AC=0.6, instance_AP=0.55, class_AC=7 / 12, class_AP=5 / 6)
    assert {key: metrics[key] for key in wanted} == pytest.approx(wanted)
    assert metrics["local_1/class_AP"] == metrics["class_AP"] != metrics["baseline/class_AP"]
    assert [key for key in metrics if key.startswith("class_AP/")] == [
        "class_AP/cat",
        "class_AP/a/b",
    ]
    assert "kept_share" not in metrics


def test_rounds_can_be_left_out_and_missing_regions_are_counted():
    metrics = scored(CASE, given=8, rounds=False)
    assert "local_1/class_AP" not in metrics and "baseline/class_AP" in metrics
    assert metrics["kept_share"] == 5 / 8


def test_there_is_no_score_of_nothing_or_of_nan():
    with pytest.raises(InputError, match="No region"):
        scored([], [])
    with pytest.raises(RunError, match="not finite"):
        scored([[float("nan")] * 3] * 5)


def plain_ap(scores, hits, wanted):
    ranked = [hit for _, hit in sorted(zip(scores, hits, strict=True), key=lambda pair: -pair[0])]
    precision = [sum(ranked[: at + 1]) / (at + 1) for at, hit in enumerate(ranked) if hit]
    return sum(max(precision[at:]) for at in range(len(precision))) / wanted


@pytest.mark.parametrize("seed", range(20))
def test_scores_equal_the_definitions_with_ties_and_absent_classes(seed, monkeypatch):
    monkeypatch.setattr(region_metric, "_CLASSES_AT_ONCE", 3)
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 40)
    table, labels = rng.random((count, 10)).round(1), rng.integers(10, size=count)
    right, present = table.argmax(1) == labels, sorted(set(labels))
    wanted = dict(
        instance_AP=plain_ap(table[range(count), labels], right, count),
        instance_AC=right.mean(),
        class_AP=np.mean([plain_ap(table[:, c], labels == c, sum(labels == c)) for c in present]),
        class_AC=np.mean([right[labels == c].mean() for c in present]),
    )
    assert region_scores(np.array_split(table, 4), labels)[0] == pytest.approx(wanted)
