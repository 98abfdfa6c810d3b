"""Recurrent Layer Aggregation (arXiv 2110.11852): a small RNN along the depth of a CNN."""

from mmvisreason.models.backbones.rla.resnet import RLAResNet

__all__ = ["RLAResNet"]
