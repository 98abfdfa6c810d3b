import torch
import torchvision

from mmvisreason.models.backbones import VGG


def test_it_is_torchvisions_before_the_last_pooling():
    theirs = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    ours, images = VGG(), torch.randn(1, 3, 32, 48)
    ours.load_state_dict({f"features.{key}": v for key, v in theirs.state_dict().items()})
    torch.testing.assert_close(ours(images)[-1], theirs[:-1](images))
