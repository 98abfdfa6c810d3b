"""Our NMS and RoIAlign against mmcv's compiled ones, where those are installed."""

import pytest
import torch
from mmcv import _ext, ops

from mmvisreason.ops.nms import suppress
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.ops.roi_align import roi_align
from mmvisreason.upstream import mmcv_ops

pytestmark = pytest.mark.skipif(_ext is mmcv_ops, reason="needs a compiled mmcv")


def random_boxes(count, seed):
    torch.manual_seed(seed)
    low = torch.rand(count, 2) * 200
    return torch.cat([low, low + 0.5 + torch.rand(count, 2) ** 2 * 150], 1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7])
def test_nms(seed, threshold):
    boxes, scores = random_boxes(3000, seed), torch.randperm(3000) / 3000
    for offset in (0, 1):
        wanted = ops.nms(boxes, scores, threshold, offset)[1]
        assert mmcv_ops.nms(boxes, scores, threshold, offset).equal(wanted)
    order, valid = scores.argsort(descending=True), torch.ones(1, 3000, dtype=torch.bool)
    kept = suppress(boxes[None, order], valid, threshold)[0]
    assert order[kept].equal(ops.nms(boxes, scores, threshold)[1])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("size", "ratio"), [(7, 0), (14, 0), (7, 2)])
def test_roi_align_and_its_gradient(seed, size, ratio, monkeypatch):
    boxes = random_boxes(200, seed) - 20
    rois = torch.cat([torch.randint(2, (200, 1)), boxes], 1)
    features, grad = torch.randn(2, 6, 50, 60, requires_grad=True), torch.randn(200, 6, size, size)

    def with_gradient(output):
        return output, torch.autograd.grad(output, features, grad)[0]

    wanted = with_gradient(ops.roi_align(features, rois, size, 0.25, ratio))
    batched = roi_align(Pyramid([features]), rois, torch.zeros(200).long(), [4], size, ratio)
    monkeypatch.setitem(ops.RoIAlign.forward.__globals__, "ext_module", mmcv_ops)
    supplied = ops.roi_align(features, rois, size, 0.25, ratio)
    for output in (batched, supplied):
        torch.testing.assert_close(with_gradient(output), wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["DeformConv2dPack", "ModulatedDeformConv2dPack"])
def test_channels_last_changes_no_compiled_op(kind):
    results = []
    for layout in (torch.contiguous_format, torch.channels_last):
        torch.manual_seed(0)
        layer, x = getattr(ops, kind)(8, 8, 3, padding=1), torch.randn(2, 8, 9, 9)
        torch.nn.init.normal_(layer.conv_offset.weight, std=0.1)
        layer, x = layer.to(memory_format=layout), x.to(memory_format=layout).requires_grad_()
        y = layer(x)
        results.append((y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
