"""Scores. Importing this package registers the metrics."""

from mmvisreason.evaluation import fine_grained
from mmvisreason.evaluation.coco_metric import CocoMetric
from mmvisreason.evaluation.region_metric import RegionMetric

__all__ = ["CocoMetric", "RegionMetric", "fine_grained"]
