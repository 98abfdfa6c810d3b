"""Iterative visual reasoning (arXiv 1803.11189), on given regions and as a detector's head."""

from mmvisreason.models.ivr.explanation import Explanation
from mmvisreason.models.ivr.region_classifier import RegionClassifier
from mmvisreason.models.ivr.roi_head import IVRRoIHead

__all__ = ["Explanation", "IVRRoIHead", "RegionClassifier"]
