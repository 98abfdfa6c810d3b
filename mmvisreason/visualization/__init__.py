"""Pictures of predictions."""

from mmvisreason.visualization.show_hook import DrawDetections

__all__ = ["DrawDetections"]
