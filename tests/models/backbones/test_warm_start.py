import re

import pytest
import torch
import torchvision
from torchvision.models.feature_extraction import create_feature_extractor
from torchvision.transforms import functional as TF

from mmvisreason.errors import InputError
from mmvisreason.models.backbones import RLAResNet
from mmvisreason.weights import fetch, read_checkpoint

HUB = "hf://timm/resnet50.tv_in1k"


@pytest.fixture(scope="module")
def photos(shared):
    try:
        fetch(HUB)
    except InputError as error:
        pytest.skip(str(error))
    files = sorted((shared / "data/coco_mini/val2017").iterdir())[:3]
    images = [torchvision.io.decode_image(str(file), "RGB") / 255 for file in files]
    batch = torch.stack([TF.resize(image, [150, 203]) for image in images])
    return TF.normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def started(**options):
    init_cfg = dict(type="Pretrained", checkpoint=HUB)
    net = RLAResNet(frozen_stages=1, norm_eval=True, init_cfg=init_cfg, **options)
    net.init_weights()
    return net


@pytest.mark.parametrize("options", [{}, dict(eca=True, se=True), dict(cell="gru", shared=False)])
def test_step_zero_is_the_resnet(photos, options):
    resnet = torchvision.models.resnet50().eval()
    resnet.load_state_dict(read_checkpoint(HUB).state)
    stages = create_feature_extractor(resnet, [f"layer{i}" for i in range(1, 5)])
    with torch.no_grad():
        expected = tuple(stages(photos).values())
        torch.testing.assert_close(started(**options)(photos), expected, atol=1e-4, rtol=0)


def test_tanh_starts_on_its_slope(photos):
    net, inputs = started(), []
    for stage in net.stage_bns:
        for norm in stage:
            norm.register_forward_hook(lambda _, __, output: inputs.append(output))
    with torch.no_grad():
        net(photos)
    assert len(inputs) == 15
    assert max((x.abs() > 2).float().mean() for x in inputs) < 0.01
    assert min(x.std() for x in inputs) > 0.1


@pytest.mark.parametrize("options", [{}, dict(eca=True, se=True)])
def test_the_whole_recurrent_path_learns_from_the_second_step(photos, options):
    net = started(**options)
    optimizer = torch.optim.SGD(net.parameters(), lr=1e-3)
    for _ in range(2):
        optimizer.zero_grad()
        sum(x.square().mean() for x in net(photos[:1])).backward()
        optimizer.step()
    parameters = dict(net.named_parameters())
    frozen = [name for name, p in parameters.items() if not p.requires_grad]
    assert all(re.match(r"conv1|bn1|stages\.0|stage_bns\.3\.2", name) for name in frozen)
    assert [n for n, p in parameters.items() if p.requires_grad and not p.grad.any()] == []


def test_an_untrained_path_is_never_frozen(photos):
    with pytest.raises(InputError, match="warm_start"):
        started(warm_start=False)


def test_another_depth_is_refused(photos):
    with pytest.raises(InputError, match=r"does not fit RLAResNet.*Missing: stages\.2\.6"):
        started(depth=101)
