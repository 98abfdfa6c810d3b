import pytest
import torch
import torch.nn.functional as F
import torchvision

from mmvisreason.errors import InputError
from mmvisreason.models.backbones.rla.densenet import DenseBlock
from mmvisreason.weights import Checkpoint
from tests.models.backbones.networks import NARROW, build, outputs_and_gradients, randomised


@pytest.mark.parametrize("name", ["cifar_resnet", "cifar_bottleneck", "xception"])
def test_a_host_follows_the_papers_equations(name):
    net = randomised(build(NARROW[name], with_hidden=True, out_indices=(-1,))).double()
    images = torch.randn(3, 3, 45, 35, dtype=torch.float64)

    def literal():
        x = net.stem(images)
        h = x.new_zeros(len(x), net.hidden_channels, *x.shape[2:])
        for s, stage in enumerate(net.stages):
            for b, block in enumerate(stage):
                if name == "xception":
                    y = block.units(torch.cat([x.relu(), h], 1))
                else:
                    y = block.branch(torch.cat([x, h], 1))
                x = y + block.shortcut(x)
                x = x.relu() if name == "cifar_resnet" else x
                h = F.avg_pool2d(h, block.stride, ceil_mode=True) + net.conv_outs[s](y)
                h = F.conv2d(
                    net.stage_bns[s][b](h).tanh(), net.recurrent_convs[s].weight, padding=1
                )
        x = net.last_convs(x).relu() if name == "xception" else net.last_norm(x)
        return [torch.cat([x, net.bn2(h).relu()], 1)]

    torch.testing.assert_close(
        outputs_and_gradients(net, lambda: net(images)), outputs_and_gradients(net, literal)
    )


@pytest.mark.parametrize("factor", [0.35, 1.4])
def test_mobilenet_without_a_state_has_torchvisions_shapes(factor):
    with torch.device("meta"):
        theirs = torchvision.models.mobilenet_v2(width_mult=factor).features
        ours = build(NARROW["mobilenet"], widen_factor=factor, hidden_channels=0, with_hidden=True)
    assert sorted(p.shape for p in ours.parameters()) == sorted(
        p.shape for p in theirs.parameters()
    )


def test_mobilenets_tied_cell_freezes_with_its_first_stage():
    tied, untied = (build(NARROW["mobilenet"], frozen_stages=2, tied=t) for t in (True, False))
    assert [cell.weight.requires_grad for cell in tied.recurrent_dsconvs] == [False] * 5
    assert [cell.weight.requires_grad for cell in untied.recurrent_dsconvs] == [False] * 2 + [
        True
    ] * 3


@pytest.mark.parametrize("name", ["rla", "mobilenet", "cifar_bottleneck", "xception"])
def test_classifiers_and_detectors_exchange_weights(name):
    for source_has_head in (True, False):
        source = randomised(build(NARROW[name], with_hidden=source_has_head)).state_dict()
        target = build(NARROW[name], with_hidden=not source_has_head)
        target.load_pretrained(Checkpoint("file", {f"backbone.{k}": v for k, v in source.items()}))
        loaded = target.state_dict()
        assert all(torch.equal(source[key], loaded[key]) for key in source.keys() & loaded.keys())


@pytest.mark.parametrize("sharing", ["lag", "ordinal"])
def test_a_dense_layer_sums_one_term_for_each_input(sharing):
    block = randomised(DenseBlock(5, 4, 2, sharing, torch.nn.BatchNorm2d)).double()
    inputs = [torch.randn(2, 5, 4, 4, dtype=torch.float64)]
    for t in range(1, 5):
        seen = block.norms[t - 1](torch.cat(inputs, 1)).relu().split([5] + [2] * (t - 1), 1)
        total = block.reductions[t - 1](seen[0])
        for source in range(1, t):
            index = t - source if sharing == "lag" else source
            total = total + F.conv2d(seen[source], block.shared[:, index - 1, :, None, None])
        inputs.append(block.growths[t - 1](total))
    torch.testing.assert_close(block(inputs[0]), torch.cat(inputs, 1))


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("rla", dict(cell="rnn")),
        ("rla", dict(feedback=False)),
        ("rla_classifier", dict(out_indices=(0,))),
        ("mobilenet", dict(tap="shortcut")),
        ("mobilenet", dict(depthwise=True, cell="gru")),
        ("cifar_resnet", dict(depth=111)),
        ("densenet", dict(sharing="all")),
    ],
)
def test_a_bad_argument_is_named(name, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        build(NARROW[name], **bad)
