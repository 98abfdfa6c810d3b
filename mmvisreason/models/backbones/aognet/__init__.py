"""AOGNets (arXiv 1711.05847): blocks whose graph an AND-OR grammar generates."""

from mmvisreason.models.backbones.aognet.network import AOGNet
from mmvisreason.models.backbones.aognet.version1 import AOGNetV1

__all__ = ["AOGNet", "AOGNetV1"]
