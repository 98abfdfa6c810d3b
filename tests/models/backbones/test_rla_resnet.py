import pytest
import torch

from mmvisreason.errors import InputError
from mmvisreason.models.backbones import ResNet, RLAResNet
from tests.models.backbones import plain
from tests.models.backbones.networks import randomised
from tests.vectors import Vector

TINY = dict(depth=14, base_channels=8, hidden_channels=4)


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
    for dtype in (torch.float32, torch.float64):
        for stage, x in enumerate(net.train().to(dtype)(vector.images.to(dtype))):
            vector.check(f"x{stage}", x)


@pytest.mark.parametrize("tap", ["output", "branch", "shortcut"])
@pytest.mark.parametrize("norm_eval", [True, False])
def test_outputs_and_gradients_equal_the_literal_form(tap, norm_eval):
    options = TINY | dict(depth=50, tap=tap, norm_eval=norm_eval)
    net = randomised(RLAResNet(**options)).double()
    images = torch.randn(2, 3, 45, 75, dtype=torch.float64)
    trainable = [p for p in net.parameters() if p.requires_grad]
    results = []
    for outputs in (list(net(images)), plain.rla_resnet(net, images)):
        loss = sum(x.square().mean() for x in outputs)
        results.append([*outputs, *torch.autograd.grad(loss, trainable)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("frozen_stages", [-1, 0, 1, 2])
@pytest.mark.parametrize("out_indices", [(0, 1, 2, 3), (2,), (-1,)])
@pytest.mark.parametrize("extra", [dict(warm_start=True), dict(depth=50, warm_start=True)])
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
