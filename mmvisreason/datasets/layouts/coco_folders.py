"""COCO-format files, as COCO itself and Roboflow lay them out."""

from pathlib import Path

from mmvisreason.datasets.layouts.table import LAYOUTS, Layout, Split

_FOLDERS = {"train": ("train2017", "train"), "val": ("val2017", "val", "valid")}
_FILES = ("annotations/instances_{split}.json", "{split}/_annotations.coco.json")


def usual_names(split: str) -> list[tuple[str, str]]:
    """List the annotation files that train or val may have, each with its folder of images."""
    return [(file.format(split=folder), folder) for folder in _FOLDERS[split] for file in _FILES]


def _find(root: Path, split: str) -> Split | None:
    places = (Split(root / file, images=root / folder) for file, folder in usual_names(split))
    return next((place for place in places if place.source.is_file()), None)


LAYOUTS["coco"] = Layout("objects", " or ".join(_FILES) + ", with the images in {split}/", _find)
