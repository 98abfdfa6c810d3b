"""The Triton kernels: their values on a GPU or in Triton's interpreter, and their compilation."""

import sys
from importlib.util import find_spec

import pytest
import torch
import torchvision
from torch.testing import assert_close

from mmvisreason.ops import nms
from tests.runs import ROOT, finish, start

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="PyTorch came without Triton")


def check_scan(device):
    from mmvisreason.ops import kernels

    torch.manual_seed(0)
    low = torch.rand(3, 192, 2) * torch.tensor([10.0, 40, 400])[:, None, None]
    boxes = torch.cat([low, low + 10 + torch.rand_like(low) * 10], dim=2)
    boxes[2, :150] = torch.tensor([0, 0, 10, 10]) + torch.arange(150)[:, None] * 1.1  # One chain.
    kept = kernels.scan_overlaps(nms._overlaps(boxes, 0.5).to(device)).cpu()
    for own, marks in zip(boxes, kept, strict=True):
        expected = torchvision.ops.nms(own, -torch.arange(192.0), 0.5)
        assert 1 < len(expected) < 192
        assert marks.nonzero()[:, 0].equal(expected)


def check_roi_align(device):
    from mmvisreason.ops import kernels

    torch.manual_seed(0)
    levels = [
        torch.randn(2, 5, 9, 12, requires_grad=True),
        torch.randn(2, 5, 4, 6, requires_grad=True),
    ]
    boxes = torch.tensor([[0.3, 1.2, 7.9, 5.5], [-3, -2, 4, 12], [2, 2, 2, 2], [0, 0, 6, 4]])
    places = [(0, 1), (0, 0), (1, 0), (1, 1)]  # Level, image.
    maps = torch.tensor([[108, 9, 12], [0, 9, 12], [216, 4, 6], [240, 4, 6]], dtype=torch.int32)

    def rows(parts):
        return torch.cat([part.permute(0, 2, 3, 1).flatten(0, 2) for part in parts]).detach()

    for ratio, dtype, tolerance in [(0, torch.float32, 1e-5), (2, torch.bfloat16, 0.03)]:
        pooled = [
            torchvision.ops.roi_align(levels[level][image, None], [box[None]], 2, 1, ratio, True)
            for box, (level, image) in zip(boxes, places, strict=True)
        ]
        grads = [torch.randn_like(part) for part in pooled]
        expected = rows(pooled), rows(torch.autograd.grad(pooled, levels, grads))
        where = boxes.to(device), maps.to(device), 2, ratio
        found = (
            kernels.roi_align(rows(levels).to(device, dtype), *where),
            kernels.roi_align_backward(rows(grads).to(device, dtype), *where, 264),
        )
        assert_close([x.cpu().float() for x in found], list(expected), rtol=0, atol=tolerance)


@pytest.mark.runs
def test_values_in_the_interpreter():
    calls = "import tests.ops.test_kernels as t; t.check_scan('cpu'); t.check_roi_align('cpu')"
    finish(start(sys.executable, "-c", calls, cwd=ROOT, TRITON_INTERPRET="1"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("check", [check_scan, check_roi_align])
def test_values_on_the_gpu(check):
    check("cuda")


@pytest.mark.runs
@pytest.mark.parametrize("architecture", [80, 90])
def test_they_compile(architecture, monkeypatch, tmp_path):
    import triton
    from triton.backends.compiler import GPUTarget

    from mmvisreason.ops import kernels

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    pointers = dict(boxes="*fp32", maps="*i32", bins="*bf16")
    sizes = dict(CHANNELS=256, LANES=256, SIZE=7)
    for kernel, types, constants in [
        (kernels.scan_kernel, dict(overlaps="*i8", kept="*i8", count="i32"), dict(TILE=64)),
        (
            kernels.roi_align_kernel,
            dict(table="*bf16", **pointers),
            dict(sizes, RATIO=0, BACKWARD=False),
        ),
        (
            kernels.roi_align_kernel,
            dict(table="*fp32", **pointers),
            dict(sizes, RATIO=2, BACKWARD=True),
        ),
    ]:
        source = triton.compiler.ASTSource(
            kernel, types | dict.fromkeys(constants, "constexpr"), constants
        )
        compiled = triton.compile(source, target=GPUTarget("cuda", architecture, 32))
        assert f"sm_{architecture}" in compiled.asm["ptx"] and compiled.asm["cubin"]
