"""Data sets. Importing this package registers them."""

from mmvisreason.datasets import digits, sides
from mmvisreason.datasets.classification import LabelledImages, LoadImage
from mmvisreason.datasets.coco import CocoDataset
from mmvisreason.datasets.masks import LoadInstances

__all__ = ["CocoDataset", "LabelledImages", "LoadImage", "LoadInstances", "digits", "sides"]
