import copy

import pytest
import torch
from mmengine.model import convert_sync_batchnorm
from torch import nn

from mmvisreason.errors import InputError
from mmvisreason.models.backbones.aognet import grammar, operations
from mmvisreason.models.backbones.aognet.attentive_norm import AttentiveNorm
from mmvisreason.models.backbones.aognet.layers import ConvNorm
from mmvisreason.models.backbones.conv_norm import _kept
from tests.models.backbones import plain
from tests.models.backbones.networks import NARROW, build, outputs_and_gradients, randomised

AOG, V1 = NARROW["aognet"], NARROW["aognet_v1"]


@pytest.mark.parametrize("norm_eval", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        dict(AOG, splits=("left", "left", "right"), attentive="variation"),
        dict(AOG, channels=(8, 12), words=(4, 2), blocks=(1, 1), attentive="mean", stem_stride=1),
        dict(AOG, stem_channels=10, channels=(15,), words=(5,), splits=("full",), blocks=(1,)),
        dict(V1, words=4),
        dict(V1, words=3, operation="v1_bottleneck", layout="imagenet"),
    ],
)
def test_outputs_and_gradients_equal_the_plain_form(options, norm_eval):
    net = randomised(build(options, norm_eval=norm_eval)).double()
    images = torch.randn(3, 3, 33, 37, dtype=torch.float64)
    balance = options["type"] == "AOGNet"
    ours = outputs_and_gradients(net, lambda: net(images))
    expected = outputs_and_gradients(net, lambda: plain.aognet(net, images, balance))
    for a, b in zip(ours, expected, strict=True):  # Shares such as ⅓ are stored as float32.
        assert (a - b).abs().max() <= 1e-5 * b.abs().max() + 1e-9


def _train_once(layer):
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1, momentum=0.9, fused=True)
    layer(torch.randn(2, 3, 5, 5)).sum().backward()
    optimizer.step()


WRITES = {
    "data.copy_": lambda layer, conv, norm: conv.weight.data.copy_(torch.randn(4, 3, 3, 3)),
    "data =": lambda layer, conv, norm: setattr(conv.weight, "data", torch.randn(4, 3, 3, 3)),
    "new parameter": lambda layer, conv, norm: setattr(norm, "bias", nn.Parameter(torch.rand(4))),
    "buffer": lambda layer, conv, norm: norm.running_var.data.mul_(3),
    "foreach": lambda layer, conv, norm: torch._foreach_mul_([norm.weight.data], 2),
    "numpy": lambda layer, conv, norm: norm.running_mean.numpy().fill(-1),
    "statistics": lambda layer, conv, norm: (norm.train()(torch.randn(2, 4, 3, 3)), norm.eval()),
    "load": lambda layer, conv, norm: layer.load_state_dict(conv_layer().state_dict()),
    "optimiser": lambda layer, conv, norm: _train_once(layer),
}


def conv_layer():
    return ConvNorm(3, 4, 3, nn.BatchNorm2d(4)).eval()


@pytest.mark.parametrize("write", WRITES)
def test_kept_weights_follow_every_write(write):
    layer, x = randomised(conv_layer()), torch.randn(2, 3, 6, 6)
    with torch.no_grad():
        before, kept = layer(x), _kept[layer.conv_norm.conv_norm[0]]
        layer(x)
    assert _kept[layer.conv_norm.conv_norm[0]] is kept
    WRITES[write](layer, *layer.conv_norm.conv_norm)
    with torch.no_grad():
        torch.testing.assert_close(layer(x), plain.conv_norm(layer, x))
        assert not torch.allclose(layer(x), before)


def test_weights_that_numpy_or_another_process_can_reach_are_not_kept():
    viewed, shared, x = conv_layer(), conv_layer().share_memory(), torch.randn(2, 3, 6, 6)
    view = viewed.conv_norm.conv_norm[1].running_mean.numpy()
    with torch.no_grad():
        viewed(x), shared(x)
        view.fill(-1)
        torch.testing.assert_close(viewed(x), plain.conv_norm(viewed, x))
    assert all(p.is_shared() for p in shared.parameters())
    assert not _kept[shared.conv_norm.conv_norm[0]].clones


def test_kept_weights_follow_the_precision_and_the_shape_and_survive_a_copy():
    net, images = randomised(build(AOG)).eval(), torch.randn(2, 3, 40, 33)
    with torch.inference_mode():
        with torch.autocast("cpu"):
            assert net(torch.randn(1, 3, 64, 64))[0].dtype == torch.bfloat16
        net(torch.randn(1, 3, 64, 64))
    with torch.no_grad():
        expected = plain.aognet(net, images)
        for candidate in (net, copy.deepcopy(net)):
            torch.testing.assert_close(candidate(images), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_holds_only_portable_operators():
    layer, x = conv_layer(), torch.randn(1, 3, 6, 6)
    with torch.no_grad():
        layer(x)
        assert "mkldnn" not in str(torch.jit.trace(layer, x).inlined_graph)


def test_a_new_grammar_and_operation_need_no_other_change(monkeypatch):
    class Pointwise(nn.Module):
        def __init__(self, site):
            super().__init__()
            self.layer = site.conv(site.in_channels, site.out_channels, 1, site.stride)

        def forward(self, x, shortcut):
            return self.layer(x)

    monkeypatch.setitem(grammar.SPLITS, "halves", lambda width: [width // 2] if width > 1 else [])
    monkeypatch.setitem(operations.OPERATIONS, "pointwise", Pointwise)
    options = dict(channels=(16,), blocks=(1,), words=(8,), splits=("halves",))
    net = build(AOG, operation="pointwise", **options)
    assert sum(isinstance(module, Pointwise) for module in net.modules()) == 15 + 7 + 15
    assert outputs_and_gradients(net, lambda: net(torch.randn(2, 3, 32, 32)))[0].shape == (
        2,
        16,
        8,
        8,
    )


@pytest.mark.parametrize("shape", [(1, 4, 3, 3), (2, 4, 1, 1)])
def test_attentive_norm_trains_on_one_image_and_on_one_pixel(shape):
    norm = AttentiveNorm(4, 3, "variation")
    results = outputs_and_gradients(norm, lambda: [norm(torch.randn(shape))])
    assert all(tensor.isfinite().all() for tensor in results)


def test_attentive_norm_survives_a_conversion_to_sync_bn():
    converted = convert_sync_batchnorm(nn.Sequential(AttentiveNorm(4, 3, "variation")))[0]
    assert isinstance(converted.attention_weights.attention[1], nn.SyncBatchNorm)
    assert isinstance(converted, AttentiveNorm)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(AOG, arch="13m"), "arch='13m' must be one of"),
        (dict(AOG, attentive=True), "attentive=True"),
        (dict(AOG, channels=(8, 16, 22)), "stage 2 .* multiples of its 4 words"),
        (dict(AOG, blocks=(1,)), "blocks needs an entry"),
        (dict(AOG, splits="left"), "splits="),
        (dict(V1, words=6), "words=6"),
        (dict(V1, operation="x"), "operation='x'"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        build(options)
