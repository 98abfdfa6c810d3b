"""Data sets and the steps of their pipelines. Importing this package registers them."""

from mmvisreason.datasets.coco import CocoDataset
from mmvisreason.datasets.labelled_images import LabelledImages
from mmvisreason.datasets.transforms import LoadImage, LoadInstances

__all__ = ["CocoDataset", "LabelledImages", "LoadImage", "LoadInstances"]
