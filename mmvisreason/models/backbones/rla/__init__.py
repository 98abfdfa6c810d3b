"""Recurrent Layer Aggregation (arXiv 2110.11852): a small RNN along the depth of a CNN."""

from mmvisreason.models.backbones.rla.cifar_resnet import RLACifarResNet
from mmvisreason.models.backbones.rla.densenet import SharedDenseNet
from mmvisreason.models.backbones.rla.mobilenet import RLAMobileNetV2
from mmvisreason.models.backbones.rla.resnet import RLAResNet
from mmvisreason.models.backbones.rla.xception import RLAXception

__all__ = ["RLACifarResNet", "RLAMobileNetV2", "RLAResNet", "RLAXception", "SharedDenseNet"]
