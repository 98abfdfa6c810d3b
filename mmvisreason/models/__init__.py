"""Networks. Importing this package registers them."""

from mmvisreason.models import acnet, backbones, ivr, rcnn, vsram

__all__ = ["acnet", "backbones", "ivr", "rcnn", "vsram"]
