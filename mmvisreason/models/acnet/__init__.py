"""ACNet, the attention convolutional binary neural tree."""

from mmvisreason.models.acnet.classifier import ACNet
from mmvisreason.models.acnet.head import ACNetHead

__all__ = ["ACNet", "ACNetHead"]
