"""Networks. Importing this package registers them."""

from mmvisreason.models import backbones, rcnn

__all__ = ["backbones", "rcnn"]
