"""Pictures of predictions."""

from mmvisreason.visualization.detections import DrawDetections

__all__ = ["DrawDetections"]
