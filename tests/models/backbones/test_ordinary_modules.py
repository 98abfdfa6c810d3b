"""PyTorch's own tools see through the backbones, with and without acceleration."""

from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models.feature_extraction import create_feature_extractor, get_graph_node_names

from mmvisreason.apis import init_model
from mmvisreason.models.acceleration import accelerated
from mmvisreason.models.backbones import layers
from tests.models.backbones.networks import NARROW, build, randomised

SHIPPED = ["rla50_in1k", "aognet12m_an_in1k", "faster_rcnn_r50_coco", "acnet_vgg16_cub"]
every_backbone = pytest.mark.parametrize("options", NARROW.values(), ids=NARROW)
both_ways = pytest.mark.parametrize("scope", [nullcontext, accelerated])
IMAGES = torch.randn(2, 3, 35, 45, generator=torch.Generator().manual_seed(0))


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


def convolutions(net):
    """Those that an output depends on."""
    return [m for m in net.modules() if isinstance(m, nn.Conv2d) and m.weight.requires_grad]


def doubled_by_weight_norm(conv):
    parametrizations.weight_norm(conv).parametrizations.weight.original0.mul_(2)


def doubled_by_pruning(conv):
    prune.custom_from_mask(conv, "weight", torch.full_like(conv.weight, 2))


def doubled_by_forward(conv):
    conv.forward = lambda x, own=conv.forward: 2 * own(x)


DOUBLINGS = {
    "hook": lambda conv: conv.register_forward_hook(lambda _, __, y: 2 * y),
    "pruning": doubled_by_pruning,
    "weight_norm": doubled_by_weight_norm,
    "subclass": lambda conv: setattr(conv, "__class__", Doubled),
    "forward": doubled_by_forward,
    "foreach": lambda conv: torch._foreach_mul_([conv.weight], 2),
}


def run(net, scope=nullcontext):
    with scope(net):
        return net(IMAGES)


def assert_hooks_fire_and_flops_add_up(net, scope):
    flops = {}

    def add(conv, inputs, output):
        flops[conv] = flops.get(conv, 0) + 2 * output.numel() * conv.weight[0].numel()

    every = [m for m in net.modules() if isinstance(m, nn.Conv1d | nn.Conv2d)]
    handles = [conv.register_forward_hook(add) for conv in every]
    run(net, scope)
    assert set(convolutions(net)) <= set(flops)
    for handle in handles:
        handle.remove()
    with FlopCounterMode(display=False) as counter:
        run(net)
    return counter.get_flop_counts()["Global"][torch.ops.aten.convolution], sum(flops.values())


@both_ways
@every_backbone
@torch.no_grad()
def test_every_hook_fires_and_the_flops_add_up(options, scope):
    counted, hooked = assert_hooks_fire_and_flops_add_up(build(options).eval(), scope)
    # DenseNet's shared weights belong to no layer.
    assert counted > hooked if options["type"] == "SharedDenseNet" else counted == hooked


@pytest.mark.runs
@both_ways
@pytest.mark.parametrize("name", ["resnet", "vgg", "rla", "aognet"])
@torch.no_grad()
def test_a_changed_layer_shows_in_the_output(name, scope):
    original = randomised(build(NARROW[name])).eval()
    for conv in convolutions(original):
        conv.bias = None
    for at in (0, 2, 5, -1):
        expected = deepcopy(original)
        convolutions(expected)[at].weight.mul_(2)
        assert not torch.allclose(run(expected)[-1], run(original)[-1], rtol=1e-3)
        for way, double in DOUBLINGS.items():
            net = deepcopy(original)
            run(net, scope)
            double(convolutions(net)[at])
            assert_close(run(net, scope), run(expected), rtol=1e-3, atol=1e-3, msg=way)


def assert_features_can_be_extracted(net):
    last = get_graph_node_names(net)[1][-1]
    with torch.no_grad():
        assert_close(create_feature_extractor(net, [last]).eval()(IMAGES)[last], net(IMAGES)[-1])


@pytest.mark.filterwarnings("ignore:NOTE. The nodes obtained")
@every_backbone
def test_torchvision_extracts_features(options):
    assert_features_can_be_extracted(randomised(build(options)).eval())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:NOTE. The nodes obtained")
@pytest.mark.parametrize("config", SHIPPED)
@torch.no_grad()
def test_the_backbones_of_init_model_are_as_ordinary(config):
    net = randomised(init_model(config, device="cpu").backbone)
    counted, hooked = assert_hooks_fire_and_flops_add_up(net, nullcontext)
    assert counted == hooked
    assert_features_can_be_extracted(net)
    for way, double in DOUBLINGS.items():
        before = run(net)[-1]
        double(next(conv for conv in convolutions(net)[3:] if is_untouched(conv)))
        assert not torch.allclose(run(net)[-1], before), way


def is_untouched(conv):
    return type(conv) is nn.Conv2d and not hasattr(conv, "weight_mask")


@pytest.mark.parametrize("channels", [7, 8, 12])
def test_a_narrow_strided_shortcut_trains_in_channels_last(channels):
    """On two threads, PyTorch's own kernel corrupts the heap on these shapes."""
    torch.manual_seed(0)
    conv, x = layers.make_conv(channels, 2 * channels, 1, 2), torch.randn(3, channels, 32, 48)
    results = []
    for y in (F.conv2d(x, conv.weight, stride=2), conv(x.to(memory_format=torch.channels_last))):
        results.append([y, *torch.autograd.grad(y.square().mean(), conv.weight)])
    assert_close(*results)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(5, 7), (6, 7)])
def test_compiled_pooling_has_the_right_gradient_on_odd_maps(shape):
    x = torch.randn(2, 3, *shape, requires_grad=True)
    results = []
    for y in (
        F.avg_pool2d(x, 2, ceil_mode=True),
        torch.compile(layers.shrink, dynamic=False)(x, 2),
    ):
        results.append([y, *torch.autograd.grad(y.square().sum(), x)])
    assert_close(*results)
