import math

import pytest
import torch
from mmcv import _ext, ops

from mmvisreason.upstream import mmcv_ops

supplied_only = pytest.mark.skipif(_ext is not mmcv_ops, reason="mmcv is compiled")


def slow_nms(boxes, scores, threshold, offset):
    def area(x1, y1, x2, y2):
        return max(x2 - x1 + offset, 0) * max(y2 - y1 + offset, 0)

    def iou(a, b):
        shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
        return shared / (area(*a) + area(*b) - shared)

    boxes, kept = boxes.tolist(), []
    for index in scores.argsort(descending=True).tolist():
        if all(iou(boxes[index], boxes[other]) <= threshold for other in kept):
            kept.append(index)
    return kept


def slow_roi_align(features, rois, size, scale, ratio, aligned):
    height, width = features.shape[2:]

    def at(image, y, x):
        if not (-1 <= y <= height and -1 <= x <= width):
            return 0 * image[:, 0, 0]
        wy = (1 - (torch.arange(height).double() - min(max(y, 0), height - 1)).abs()).clamp(min=0)
        wx = (1 - (torch.arange(width).double() - min(max(x, 0), width - 1)).abs()).clamp(min=0)
        return image @ wx @ wy

    def samples(start, end, index):
        step = max(end - start, 0 if aligned else 1) / size
        count = ratio or math.ceil(step)
        return [start + step * (index + (i + 0.5) / count) for i in range(count)]

    bins = []
    for image, *box in rois.tolist():
        x1, y1, x2, y2 = (value * scale - 0.5 * aligned for value in box)
        for row in range(size):
            for column in range(size):
                points = [(y, x) for y in samples(y1, y2, row) for x in samples(x1, x2, column)]
                bins.append(sum(at(features[int(image)], *p) for p in points) / len(points))
    return torch.stack(bins).view(len(rois), size, size, -1).permute(0, 3, 1, 2)


def random_boxes(count, side):
    corner = torch.rand(count, 2) * side - 3
    return torch.cat([corner, corner + 1 + torch.rand(count, 2) * side / 2], 1)


def with_gradient(output, leaf):
    weights = torch.linspace(-1, 2, output.numel(), dtype=output.dtype).view(output.shape)
    return output, torch.autograd.grad((output * weights).sum(), leaf)[0]


@pytest.mark.parametrize("offset", [0, 1])
def test_nms(offset):
    torch.manual_seed(offset)
    boxes, scores = random_boxes(200, 20), torch.rand(200)
    assert ops.nms(boxes, scores, 0.4, offset)[1].tolist() == slow_nms(boxes, scores, 0.4, offset)
    assert len(ops.nms(boxes[:0], scores[:0], 0.4, offset)[1]) == 0


@pytest.mark.parametrize(("ratio", "aligned"), [(0, True), (2, True), (0, False)])
def test_roi_align(ratio, aligned):
    torch.manual_seed(ratio)
    features = torch.randn(2, 3, 12, 15, dtype=torch.float64)
    features = features.to(memory_format=torch.channels_last).requires_grad_()
    rois = torch.cat([torch.randint(2, (6, 1)), random_boxes(6, 30)], 1).double()
    torch.testing.assert_close(
        with_gradient(ops.roi_align(features, rois, 3, 0.5, ratio, "avg", aligned), features),
        with_gradient(slow_roi_align(features, rois, 3, 0.5, ratio, aligned), features),
    )


@supplied_only  # A compiled mmcv has it for GPUs only.
@pytest.mark.parametrize("weighted", [False, True])
def test_focal_loss(weighted):
    torch.manual_seed(0)
    logits = (3 * torch.randn(20, 4, dtype=torch.float64)).requires_grad_()
    labels = torch.randint(4 if weighted else 5, (20,))  # 4 is the background.
    weight = torch.rand(4, dtype=torch.float64) if weighted else None
    p, hit = logits.sigmoid(), labels[:, None] == torch.arange(4)
    slow = torch.where(hit, -0.3 * (1 - p) ** 1.5 * p.log(), -0.7 * p**1.5 * (1 - p).log())
    slow = slow * weight[labels, None] if weighted else slow
    torch.testing.assert_close(
        with_gradient(ops.sigmoid_focal_loss(logits, labels, 1.5, 0.3, weight, "none"), logits),
        with_gradient(slow, logits),
    )


@supplied_only
def test_another_op_names_itself_and_the_full_build():
    with pytest.raises(NotImplementedError, match=r"`nms_match`.*compiled `mmcv`"):
        ops.nms_match(torch.rand(3, 5), 0.5)
    with pytest.raises(NotImplementedError, match="pool_mode='max'"):
        ops.roi_align(torch.ones(1, 1, 4, 4), torch.ones(1, 5), 2, 1.0, 0, "max")


def test_soft_nms_lowers_the_scores_as_its_paper_says():
    """The second box overlaps the first by 2/3, and the third overlaps neither."""
    boxes = torch.tensor([[0.0, 0, 10, 10], [2, 0, 12, 10], [20, 20, 30, 30]])
    scores = torch.tensor([0.9, 0.8, 0.5])
    for method, lowered in (("linear", 0.8 / 3), ("gaussian", 0.8 * math.exp(-4 / 9 / 0.5))):
        found, kept = ops.soft_nms(boxes, scores, 0.5, method=method)
        assert kept.tolist() == [0, 2, 1]
        torch.testing.assert_close(found[:, :4], boxes[kept])
        assert found[:, 4].tolist() == pytest.approx([0.9, 0.5, lowered])
    torch.manual_seed(0)
    boxes, scores = random_boxes(200, 40), torch.rand(200) + 0.1
    hard = ops.soft_nms(boxes, scores, 0.4, method="naive")
    torch.testing.assert_close(hard, ops.nms(boxes, scores, 0.4))
