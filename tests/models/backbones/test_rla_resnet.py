import pytest
import torch
import torch.nn.functional as F
from mmpretrain.models import ImageClassifier

from mmvisreason.errors import InputError
from mmvisreason.models.backbones import ResNet, RLAResNet
from mmvisreason.weights import load_model, read_checkpoint
from tests.vectors import Vector

TINY = dict(depth=14, base_channels=8, hidden_channels=4)


def classifier(**backbone):
    return ImageClassifier(
        backbone=dict(type="mmvisreason.RLAResNet", with_hidden=True, **backbone),
        neck=dict(type="mmpretrain.GlobalAveragePooling"),
        head=dict(type="mmpretrain.LinearClsHead", in_channels=2080, num_classes=1000),
    )


def randomised(net):
    torch.manual_seed(0)
    for name, tensor in net.state_dict().items():
        if tensor.dim() == 1:
            tensor.uniform_(0.5, 1.5) if name.endswith(("var", "weight")) else tensor.normal_(
                0, 0.1
            )
    return net


def literal_forward(net, images):
    """The network as the paper's equations read: no folding, splitting or skipping."""
    x = F.max_pool2d(net.bn1(net.conv1(images)).relu(), 3, 2, 1)
    h = x.new_zeros(len(x), net.hidden_channels, *x.shape[2:])
    outputs = []
    for s, stage in enumerate(net.stages):
        for b, block in enumerate(stage):
            y = block.bn1(block.conv1(torch.cat([x, h], 1))).relu()
            y = block.bn3(block.conv3(block.bn2(block.conv2(y)).relu()))
            p = x if block.downsample is None else block.downsample(x)
            x = (y + p).relu()
            if block.stride == 2:
                h = F.avg_pool2d(h, 2, ceil_mode=True)
            z = dict(output=x, branch=y, shortcut=p)[net.tap]
            h = net.stage_bns[s][b](h + net.conv_outs[s](z)).tanh()
            h = F.conv2d(h, net.recurrent_convs[s].weight, padding=1)
        outputs.append(x)
    return outputs


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rla_resnet50", {}),
        ("rla_resnet50_ceil", {}),
        ("rla_resnet50_eca", dict(eca=True)),
        ("rla_resnet50_se", dict(se=True)),
        ("rla_resnet101", dict(depth=101)),
        ("rlav5_resnet50", dict(tap="shortcut")),
    ],
)
def test_the_authors_classifier_file_gives_the_authors_outputs(shared, tmp_path, name, options):
    vector = Vector(shared, name)
    weights = {f"module.{key}": value for key, value in vector.state.items()}
    file = dict(epoch=120, state_dict=weights, best_acc1=torch.tensor(77.0), optimizer={})
    torch.save(file, tmp_path / "w.pth.tar", _use_new_zipfile_serialization=False)
    model = classifier(**options).eval()
    load_model(model, read_checkpoint(tmp_path / "w.pth.tar"))
    states = {}
    for stage, conv in enumerate(model.backbone.recurrent_convs):
        conv.register_forward_hook(lambda _, __, h, stage=stage: states.update({f"h{stage}": h[0]}))
    for dtype in (torch.float32, torch.float64):
        with torch.no_grad():
            stages = model.to(dtype).backbone(vector.images.to(dtype))
            vector.check("logits", model.head(model.neck(stages)))
        for stage, x in enumerate(stages):
            vector.check(f"x{stage}", x[:, : 256 * 2**stage])
            vector.check(f"h{stage}", states[f"h{stage}"])


def test_the_authors_detector_file_gives_their_features_and_freezing(shared, tmp_path):
    vector = Vector(shared, "rla_resnet50_det")
    weights = {f"backbone.{key}": value for key, value in vector.state.items()}
    weights["neck.lateral_convs.0.conv.bias"] = torch.zeros(256)
    torch.save(dict(meta=dict(mmdet_version="2.10.0"), state_dict=weights), tmp_path / "d.pth")
    init_cfg = dict(type="Pretrained", checkpoint=str(tmp_path / "d.pth"))
    net = RLAResNet(frozen_stages=1, norm_eval=True, init_cfg=init_cfg)
    assert sum(p.numel() for p in net.parameters()) == 23_789_632
    assert sum(p.numel() for p in net.parameters() if p.requires_grad) == 23_540_480
    net.init_weights()
    assert list(net.state_dict()) == list(vector.state)
    for stage, x in enumerate(net.train()(vector.images)):
        vector.check(f"x{stage}", x)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 25_870_696),
        (dict(eca=True), 25_870_782),
        (dict(se=True), 28_385_640),
        (dict(depth=101), 45_003_176),
        (dict(depth=101, eca=True), 45_003_347),
        (dict(depth=152), 60_770_792),
        (dict(depth=152, eca=True), 60_771_048),
        (dict(groups=32, width_per_group=4), 25_463_400),
        (dict(depth=101, groups=32, width_per_group=4, se=True), 49_634_984),
    ],
)
def test_parameter_counts_equal_the_authors(options, count):
    with torch.device("meta"):
        assert sum(p.numel() for p in classifier(**options).parameters()) == count


@pytest.mark.parametrize("tap", ["output", "branch", "shortcut"])
@pytest.mark.parametrize("norm_eval", [True, False])
@pytest.mark.parametrize("with_cp", [True, False])
def test_outputs_and_gradients_equal_the_literal_form(tap, norm_eval, with_cp):
    options = TINY | dict(depth=50, tap=tap, norm_eval=norm_eval, with_cp=with_cp)
    net = randomised(RLAResNet(**options)).double()
    images = torch.randn(2, 3, 45, 75, dtype=torch.float64)
    trainable = [p for p in net.parameters() if p.requires_grad]
    results = []
    for outputs in (list(net(images)), literal_forward(net, images)):
        loss = sum(x.square().mean() for x in outputs)
        results.append([*outputs, *torch.autograd.grad(loss, trainable)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("frozen_stages", [-1, 0, 1, 2])
@pytest.mark.parametrize("out_indices", [(0, 1, 2, 3), (2,), (-1,)])
@pytest.mark.parametrize("extra", [{}, dict(warm_start=True), dict(depth=50, warm_start=True)])
def test_exactly_the_trainable_parameters_get_gradients(frozen_stages, out_indices, extra):
    net = RLAResNet(**TINY | extra, frozen_stages=frozen_stages, out_indices=out_indices)
    outputs = net(torch.randn(2, 3, 40, 40))
    assert len(outputs) == len(out_indices)
    sum(x.sum() for x in outputs).backward()
    assert [n for n, p in net.named_parameters() if p.requires_grad != (p.grad is not None)] == []


def test_plain_resnet_equals_mmdets():
    from mmdet.models import ResNet as Stock

    options = dict(depth=50, base_channels=8, frozen_stages=1, norm_eval=True)
    stock, ours = randomised(Stock(**options)).double(), ResNet(**options).double()
    stock.train()
    ours.load_state_dict(stock.state_dict())
    images = torch.randn(2, 3, 50, 70, dtype=torch.float64)
    results = []
    for net in (stock, ours):
        outputs = net(images)
        sum(x.square().mean() for x in outputs).backward()
        results.append([outputs, {n: p.grad for n, p in net.named_parameters() if p.requires_grad}])
    torch.testing.assert_close(*results)


def test_dilation_keeps_the_resolution():
    net = RLAResNet(**TINY, strides=(1, 2, 1, 1), dilations=(1, 1, 2, 4))
    assert [x.shape[-1] for x in net(torch.randn(2, 3, 64, 64))] == [16, 8, 8, 8]


@pytest.mark.parametrize(
    "bad", [dict(style="caffe"), dict(tap="x"), dict(depth=34), dict(out_indices=(4,))]
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        RLAResNet(**TINY | bad)
