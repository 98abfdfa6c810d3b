import pytest
import torch
import torchvision
from torch.nn import functional as F
from torch.testing import assert_close

from mmvisreason.ops.linear import linear, linear_backward
from mmvisreason.ops.pyramid import Pyramid
from mmvisreason.ops.roi_align import roi_align
from mmvisreason.ops.sparse_conv import conv3x3_sparse_backward
from tests.forms import device  # noqa: F401
from tools.benchmarks.counters import count

STRIDES = (4, 8, 16)


def random_levels():
    torch.manual_seed(0)
    return [torch.randn(2, 5, 160 // s, 208 // s, requires_grad=True) for s in STRIDES]


def assert_same_function(found, expected, inputs, grad=None, tolerance=1e-4):
    grad = torch.randn_like(expected) if grad is None else grad
    ours, theirs = ((y, *torch.autograd.grad(y, inputs, grad)) for y in (found, expected))
    assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("size", "ratio"), [(7, 0), (14, 0), (1, 0), (3, 2)])
def test_roi_align_is_torchvisions(size, ratio, device):
    levels = random_levels()
    low = torch.rand(300, 2) * 300 - 60
    boxes = torch.cat([low, low + torch.rand(300, 2) ** 3 * 300], dim=1)
    boxes[:40] = boxes[:40].round()
    boxes[:4] = torch.tensor([[0, 0, 0, 0], [0, 0, 208, 160], [8, 8, 8, 90], [0, 0, 56, 112]])
    rois, level = torch.cat([torch.randint(2, (300, 1)), boxes], dim=1), torch.randint(3, (300,))
    everywhere = [
        torchvision.ops.roi_align(x, rois, size, 1 / stride, ratio, aligned=True)
        for x, stride in zip(levels, STRIDES, strict=True)
    ]
    expected = torch.stack(everywhere)[level, torch.arange(300)]
    pyramid = Pyramid([x.to(device) for x in levels])
    found = roi_align(pyramid, rois.to(device), level.to(device), STRIDES, size, ratio).cpu()
    assert_same_function(found, expected, levels)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_roi_align_keeps_float32_positions_on_half_features(dtype, device):
    torch.manual_seed(0)
    features = torch.randn(1, 16, 16, 334).to(dtype)
    rois = torch.tensor([[0, 1290.3, 10.2, 1330.9, 50.7]])
    expected = torchvision.ops.roi_align(features.float(), rois, 7, 0.25, 0, aligned=True)
    found = roi_align(
        Pyramid([features.to(device)]), rois.to(device), torch.tensor([0]).to(device), [4], 7
    )
    assert found.dtype == dtype
    assert_close(found.cpu().float(), expected, rtol=0, atol=0.015)


def test_patches_are_those_of_a_padded_convolution():
    levels = random_levels()
    unfolded = torch.cat([F.unfold(x, 3, padding=1) for x in levels], dim=2)
    expected = unfolded.unflatten(1, (5, 9)).permute(0, 3, 2, 1).flatten(2)
    cells = torch.arange(expected.shape[1]).expand(2, -1)
    assert_same_function(Pyramid(levels).patches(cells), expected, levels)


@pytest.mark.parametrize("rows", [0, 1, 50])
def test_linear_and_its_backward_are_the_plain_products(rows, monkeypatch):
    monkeypatch.setattr("mmvisreason.ops.linear._PAYS", True)
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(s, requires_grad=True) for s in [(rows, 256), (260, 256), (260,)]
    )
    grad = torch.randn(rows, 260)
    inputs = (x, weight, bias)
    assert_same_function(linear(*inputs), F.linear(*inputs), inputs, grad)
    assert_close(linear_backward(grad, x, weight), (grad @ weight, grad.T @ x))


@pytest.mark.parametrize("density", [0, 0.04, 1])
def test_sparse_backward_is_the_dense_one(density):
    torch.manual_seed(0)
    shapes = [(2, 3, 21, 30), (4, 3, 3, 3), (4,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    grad = torch.randn(2, 4, 21, 30).double() * (torch.rand(2, 1, 21, 30) < density)
    grad *= torch.rand_like(grad) < 0.5
    with count() as counts:
        found, expected = conv3x3_sparse_backward(*inputs), F.conv2d(*inputs, padding=1)
        assert_same_function(found, expected, inputs, grad, tolerance=1e-10)
    assert counts.calls_by_operator["convolution_backward"] == 1 + (density == 1)
