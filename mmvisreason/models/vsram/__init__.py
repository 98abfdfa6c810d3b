"""VSRAM and RAM, the recurrent attention models."""

from mmvisreason.models.vsram.layers import PixelLayer
from mmvisreason.models.vsram.model import VSRAM

__all__ = ["VSRAM", "PixelLayer"]
