"""Backbones, for mmdet and mmpretrain alike."""

from mmvisreason.models.backbones.aognet import AOGNet, AOGNetV1
from mmvisreason.models.backbones.base import Backbone
from mmvisreason.models.backbones.resnet import ResNet
from mmvisreason.models.backbones.rla import (
    RLACifarResNet,
    RLAMobileNetV2,
    RLAResNet,
    RLAXception,
    SharedDenseNet,
)
from mmvisreason.models.backbones.vgg import VGG

__all__ = [
    "VGG",
    "AOGNet",
    "AOGNetV1",
    "Backbone",
    "RLACifarResNet",
    "RLAMobileNetV2",
    "RLAResNet",
    "RLAXception",
    "ResNet",
    "SharedDenseNet",
]
