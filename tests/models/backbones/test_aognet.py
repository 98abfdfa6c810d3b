import pytest
import torch
from mmengine.model import convert_sync_batchnorm
from torch import nn

from mmvisreason.errors import InputError
from mmvisreason.models.backbones.aognet import grammar, operations
from mmvisreason.models.backbones.aognet.attentive_norm import AttentiveNorm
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
