import pytest
import torch

from mmvisreason.evaluation.fine_grained import GlimpseArea, LeafUse


def test_leaf_use():
    rows = [([0.9, 0.1], [3, 1], 3), ([0.6, 0.4], [2, 2], 2)]
    keys = ("path_probs", "leaf_labels", "gt_label")
    metric = LeafUse()
    metric.process(None, [dict(zip(keys, map(torch.tensor, row), strict=True)) for row in rows])
    assert metric.compute_metrics(metric.results) == pytest.approx(
        dict(share_0=0.75, share_1=0.25, chosen_0=1, chosen_1=0, top1_0=100, top1_1=50)
    )


@pytest.mark.parametrize(
    ("sides", "expected"),
    [([1, 0.5, 0.1], dict(area=0.42, chosen_area=0.13)), ([0.5], dict(area=0.25))],
)
def test_glimpse_area(sides, expected):
    metric = GlimpseArea()
    metric.process(None, [dict(glimpses=torch.tensor([[0.3, -0.7, side] for side in sides]))])
    assert metric.compute_metrics(metric.results) == pytest.approx(expected)
