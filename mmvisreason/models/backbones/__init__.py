"""Backbones, for mmdet and mmpretrain alike."""

from mmvisreason.models.backbones.base import Backbone
from mmvisreason.models.backbones.resnet import ResNet
from mmvisreason.models.backbones.rla import RLAResNet

__all__ = ["Backbone", "RLAResNet", "ResNet"]
