"""Faster and Mask R-CNN with mmdet's mathematics and weights, a batch at a time."""

from mmvisreason.models.rcnn.batched_rcnn import BatchedRCNN
from mmvisreason.models.rcnn.batched_roi_head import BatchedRoIHead
from mmvisreason.models.rcnn.batched_rpn_head import BatchedRPNHead
from mmvisreason.models.rcnn.preprocessor import ChannelsLastPreprocessor
from mmvisreason.models.rcnn.sparse_fpn import SparseFPN

__all__ = [
    "BatchedRCNN",
    "BatchedRPNHead",
    "BatchedRoIHead",
    "ChannelsLastPreprocessor",
    "SparseFPN",
]
