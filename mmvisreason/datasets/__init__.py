"""Data sets. Importing this package registers them."""

from mmvisreason.datasets.classification import LabelledImages, LoadImage
from mmvisreason.datasets.coco import CocoDataset
from mmvisreason.datasets.masks import LoadInstances

__all__ = ["CocoDataset", "LabelledImages", "LoadImage", "LoadInstances"]
