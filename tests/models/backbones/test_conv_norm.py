import pytest
import torch
from torch import nn

from mmvisreason.models.backbones.conv_norm import conv_norm


@pytest.mark.parametrize("channels", [7, 8, 12])
def test_a_narrow_strided_shortcut_trains_in_channels_last(channels):
    """On two threads, PyTorch's own kernel corrupts the heap on these shapes."""
    torch.manual_seed(0)
    conv, norm = nn.Conv2d(channels, 2 * channels, 1, 2), nn.BatchNorm2d(2 * channels).eval()
    x = torch.randn(3, channels, 32, 48)
    results = []
    for y in (
        norm(conv(x)),
        conv_norm(x.contiguous(memory_format=torch.channels_last), conv, norm),
    ):
        results.append([y, *torch.autograd.grad(y.square().mean(), conv.weight)])
    torch.testing.assert_close(*results)
