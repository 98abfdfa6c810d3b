"""VSRAM and RAM, the recurrent attention models."""

from mmvisreason.models.vsram.cores import PixelLayer
from mmvisreason.models.vsram.recurrent_attention import VSRAM

__all__ = ["VSRAM", "PixelLayer"]
