from copy import deepcopy

import pytest
import torch
from mmdet.models import ResNet
from torch import nn
from torch.testing import assert_close

from mmvisreason.models.acceleration import accelerated
from mmvisreason.models.backbones.resnet import Bottleneck
from tests.forms import device  # noqa: F401
from tests.models.backbones.networks import NARROW, build, loss_of, randomised
from tools.benchmarks.counters import count

IMAGES = torch.randn(2, 3, 35, 45, generator=torch.Generator().manual_seed(0))
NETWORKS = {name: lambda options=options: build(options) for name, options in NARROW.items()}
NETWORKS["mmdet"] = lambda: ResNet(18, base_channels=16)


def outputs_and_gradients(net, images, fast):
    net.zero_grad()
    with accelerated(net if fast else nn.Identity()):
        outputs = net(images)
    loss_of(outputs).backward()
    return [*outputs, *(parameter.grad for parameter in net.parameters())]


def norm_calls(run):
    with count() as counts:
        run()
    return sum(n for name, n in counts.calls_by_operator.items() if "batch_norm" in name)


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_and_gradients_are_the_plain_ones(name, device):
    net = randomised(NETWORKS[name]()).double().to(device, memory_format=torch.channels_last)
    net.eval()
    images = IMAGES.to(device, torch.float64)
    assert_close(*(outputs_and_gradients(net, images, fast) for fast in (True, False)))
    assert list(map(type, net.modules())) == list(map(type, NETWORKS[name]().modules()))


@pytest.mark.parametrize("training", [False, True])
def test_weights_are_cast_under_autocast_and_their_gradients_are_float32(training, device):
    net = randomised(build(NARROW["rla"], se=True, base_channels=16)).to(device).train(training)
    net.stages[1][0].bn2.requires_grad_(False)
    results = []
    for fast in (True, False):
        with torch.autocast(device.type, torch.bfloat16):
            results.append(outputs_and_gradients(net, IMAGES.to(device), fast))
    assert [x is None or x.dtype for x in results[0]] == [x is None or x.dtype for x in results[1]]
    found, expected = (torch.cat([x.flatten() for x in own if x is not None]) for own in results)
    assert (found - expected).norm() < 0.03 * expected.norm()


def test_a_layer_that_leaves_autocast_keeps_its_precision(device):
    net, x = (
        nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)).to(device),
        torch.randn(3, 4).to(device),
    )
    expected = net[1](x)
    with torch.autocast(device.type, torch.bfloat16), accelerated(net):
        low = net[0](x)
        with torch.autocast(device.type, enabled=False):
            assert torch.equal(net[1](x), expected)
    low.sum().backward()
    assert net[0].weight.grad is not None and net[1].weight.grad is None


def test_a_first_use_without_gradient_does_not_lose_it(device):
    net = randomised(build(NARROW["resnet"])).eval().to(device)
    with accelerated(net):
        with torch.no_grad():
            net(IMAGES.to(device))
        loss_of(net(IMAGES.to(device))).backward()
    assert all(parameter.grad.any() for parameter in net.parameters())


@torch.no_grad()
def test_nothing_outlives_the_block(device):
    net, images = randomised(build(NARROW["rla"])).eval().to(device), IMAGES.to(device)
    with accelerated(net):
        before = net(images)
    torch._foreach_mul_(list(net.parameters()), 1.1)
    with accelerated(net), accelerated(net):
        after = net(images)
    assert_close(after, deepcopy(net)(images), rtol=1e-3, atol=1e-3)
    assert not torch.allclose(after[0].cpu(), before[0].cpu())


@pytest.mark.parametrize("name", ["resnet", "aognet", "mmdet"])
def test_every_norm_after_a_convolution_is_folded(name):
    net = NETWORKS[name]()
    net.eval()
    norms = sum(isinstance(module, nn.BatchNorm2d) for module in net.modules())
    with accelerated(net):
        assert norm_calls(lambda: net(IMAGES)) <= 4 < norms


@torch.no_grad()
def test_a_subclass_may_read_a_convolution_before_its_norm():
    class Tapped(Bottleneck):
        def paths(self, x, side):
            branch, shortcut = super().paths(x, side)
            return branch + self.conv1(x).mean(), shortcut

    net = randomised(build(NARROW["resnet"])).eval()
    net.layer1[0].__class__ = Tapped
    expected = net(IMAGES)
    with accelerated(net):
        assert_close(net(IMAGES), expected, rtol=1e-4, atol=1e-4)


def test_checkpointed_blocks_can_run_again_after_the_block(device):
    net = randomised(build(NARROW["rla"], with_cp=True, norm_eval=True)).to(device)
    assert_close(*(outputs_and_gradients(net, IMAGES.to(device), fast) for fast in (True, False)))


def test_a_compiled_network_is_folded_and_is_compiled_once():
    net, graphs = randomised(build(NARROW["resnet"])).eval(), []
    compiled = torch.compile(net, backend=lambda graph, _: graphs.append(graph) or graph)
    for _ in range(2):
        torch._foreach_mul_([parameter.data for parameter in net.parameters()], 1.1)
        with accelerated(net):
            found = compiled(IMAGES)
        assert_close(found, net(IMAGES), rtol=1e-3, atol=1e-3)
    assert len(graphs) == 1
    assert graphs[0].code.count("batch_norm") < 5


@torch.no_grad()
def test_a_norm_that_starts_to_train_inside_the_block_is_no_longer_folded():
    net = randomised(build(NARROW["resnet"])).eval()
    expected = deepcopy(net).train()(IMAGES)
    with accelerated(net):
        net(IMAGES)
        assert_close(net.train()(IMAGES), expected)
