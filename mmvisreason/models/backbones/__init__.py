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

__all__ = [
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
