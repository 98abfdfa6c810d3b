"""A narrow network of each kind, and ways to set one up."""

import torch
from mmpretrain.models import ImageClassifier

from mmvisreason.models import backbones

_RLA = dict(type="RLAResNet", depth=14, base_channels=8, hidden_channels=4)
_AOG = dict(type="AOGNet", stem_channels=8, channels=(8, 16, 24), blocks=(2, 1, 1), words=(1, 2, 4))
_V1 = dict(type="AOGNetV1", channels=(5, 7, 9, 13), words=2)
_CIFAR = dict(type="RLACifarResNet", base_channels=4)
NARROW = {
    "resnet": dict(type="ResNet", depth=14, base_channels=8),
    "vgg": dict(type="VGG", depth=11, base_channels=2),
    "rla": _RLA,
    "rla_classifier": dict(_RLA, eca=True, with_hidden=True),
    "rla_add_last": dict(_RLA, cell="add_last", tap="shortcut"),
    "rla_post_unshared": dict(_RLA, cell="post_activation", shared=False, tap="branch"),
    "rla_no_feedback": dict(_RLA, feedback=False, with_hidden=True),
    "rla_gru": dict(_RLA, cell="gru"),
    "rla_lstm": dict(_RLA, cell="lstm", with_hidden=True),
    "mobilenet": dict(type="RLAMobileNetV2", widen_factor=0.1, hidden_channels=4),
    "cifar_resnet": dict(_CIFAR, depth=8),
    "cifar_bottleneck": dict(_CIFAR, depth=11, bottleneck=True, with_hidden=True),
    "xception": dict(type="RLAXception", widen_factor=1 / 32, hidden_channels=4, with_hidden=True),
    "densenet": dict(type="SharedDenseNet", layers=3, growth=2),
    "aognet": _AOG,
    "aognet_attentive": dict(_AOG, attentive="variation", words=(1, 2, 2)),
    "aognet_v1": _V1,
    "aognet_v1_small": dict(_V1, arch="small_bottleneck", blocks=(1, 1, 1)),
}


def build(options, **changes):
    torch.manual_seed(0)
    arguments = options | changes
    return getattr(backbones, arguments.pop("type"))(**arguments)


def classifier(backbone, features, classes=1000):
    return ImageClassifier(
        backbone=build(backbone),
        neck=dict(type="mmpretrain.GlobalAveragePooling"),
        head=dict(type="mmpretrain.LinearClsHead", in_channels=features, num_classes=classes),
    )


def randomised(net):
    """Move every norm away from its initial values, which hide most mistakes."""
    torch.manual_seed(0)
    for name, tensor in net.state_dict().items():
        if tensor.dim() == 1 and name.endswith(("var", "weight")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.dim() == 1:
            tensor.normal_(0, 0.1)
    return net


def loss_of(outputs):
    return sum(
        x.float().square().mean() if x.element_size() < 4 else x.square().mean() for x in outputs
    )


def outputs_and_gradients(net, run):
    """Call ``run`` with a fixed seed for dropout. Every trainable parameter must take part."""
    torch.manual_seed(1)
    outputs = run()
    trainable = [p for p in net.parameters() if p.requires_grad]
    return [*outputs, *torch.autograd.grad(loss_of(outputs), trainable)]
