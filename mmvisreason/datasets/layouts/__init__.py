"""How data sets lie on disk. A layout is one row of ``LAYOUTS``, which these modules fill."""

from mmvisreason.datasets.layouts import class_folders, coco_folders, published
from mmvisreason.datasets.layouts.table import (
    LAYOUTS,
    Holds,
    Layout,
    Split,
    find_split,
    read_annotations,
)

__all__ = [
    "LAYOUTS",
    "Holds",
    "Layout",
    "Split",
    "class_folders",
    "coco_folders",
    "find_split",
    "published",
    "read_annotations",
]
