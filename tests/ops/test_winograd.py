import pytest
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from mmvisreason.ops import winograd


@pytest.mark.parametrize("shape", [(1, 1), (4, 8), (13, 22), (150, 170)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@torch.no_grad()
def test_it_is_the_convolution(shape, layout, monkeypatch):
    monkeypatch.setattr(winograd, "_MIN_CHANNELS", 1)
    monkeypatch.setattr(winograd, "_MIN_PIXELS", 1)
    torch.manual_seed(0)
    x, weight = (torch.randn(s).to(memory_format=layout) for s in [(2, 20, *shape), (17, 20, 3, 3)])
    bias = torch.randn(17)
    exact = F.conv2d(x.double(), weight.double(), bias.double(), padding=1)
    assert (winograd.conv3x3(x, weight, bias) - exact).abs().max() < 2e-5 * exact.abs().max()


def test_it_saves_work_where_no_gradient_is_needed():
    x, layer = torch.randn(1, 256, 56, 56), torch.nn.Conv2d(256, 256, 3)
    counts = []
    for needed in (True, False):
        with torch.set_grad_enabled(needed), FlopCounterMode(display=False) as counter:
            assert winograd.conv3x3(x, layer.weight, layer.bias).requires_grad == needed
        counts.append(counter.get_total_flops())
    assert counts[0] > 3 * counts[1]
