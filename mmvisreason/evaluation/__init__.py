"""Scores. Importing this package registers the metrics."""

from mmvisreason.evaluation.coco_metric import CocoMetric

__all__ = ["CocoMetric"]
