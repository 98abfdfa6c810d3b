"""An OpenMMLab extension. Import it before mmdet: it repairs the stack as that loads."""

from mmvisreason import upstream

__version__ = "0.1.0"

upstream.install()
