"""ADEChallengeData2016 with its instance annotations: 100 classes, and no parts."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from msgspec import Struct
from PIL import Image

from mmvisreason.coco.records import read_records
from mmvisreason.errors import InputError
from mmvisreason.prepare.label_images import read_png, regions_of
from mmvisreason.prepare.lists import distinct, read_lines
from mmvisreason.prepare.pictures import Instance, Picture, Remarks
from mmvisreason.text import clean_name

INSTANCES = "annotations_instance"
_NAMES, _MAPPING = "imgCatIds.json", "categoryMapping.txt"


class _Category(Struct):
    id: int
    name: str


class _Names(Struct):
    categories: list[_Category]


def challenge_classes(root: Path) -> tuple[dict[int, str], dict[str, int]]:
    """Return the name of each red value, and its category id: mmdet's, the semantic class − 1."""
    if absent := [name for name in (INSTANCES, _NAMES, _MAPPING) if not (root / name).exists()]:
        raise InputError(
            f"{root} lacks {' and '.join(absent)}. The challenge's instances are separate "
            "downloads: see docs/prepare.md, and put them there."
        )
    semantic = {}
    for index, (place, text) in enumerate(read_lines(root / _MAPPING)):
        numbers = text.split()[:2]
        if len(numbers) == 2 and all(map(str.isdecimal, numbers)):
            semantic[int(numbers[0])] = int(numbers[1])
        elif index:  # The first line is a heading.
            raise InputError(f"{place} does not start with two class numbers. Download it again.")
    categories = read_records(root / _NAMES, _Names, "the challenge's class list").categories
    names = {category.id: clean_name(category.name) for category in categories}
    if unmapped := sorted(names.keys() - semantic.keys()):
        raise InputError(f"{root / _MAPPING} has no class {unmapped[0]}. Download it again.")
    distinct((f"{root / _NAMES}, id {red}", name) for red, name in names.items())
    return names, {name: semantic[red] - 1 for red, name in names.items()}


def read_challenge(names: Mapping[int, str], stem: Path, remarks: Remarks) -> Picture:
    """Read the image ``<root>/images/<split>/<stem>``. Red is the class and green the instance."""
    path = stem.parents[2] / INSTANCES / stem.parent.name / f"{stem.name}.png"
    pixels = np.asarray(read_png(path, "RGB"))
    labels = Image.fromarray(pixels[..., 1].astype(np.int32) << 8 | pixels[..., 0])
    instances = []
    for value, region in regions_of(labels).items():
        green, red = divmod(value, 256)
        if green and red:
            if red not in names:
                raise InputError(f"{path} has the class {red}, which {_NAMES} does not list.")
            instances.append(Instance(names[red], *region))
    return Picture(stem.name, "", (pixels.shape[0], pixels.shape[1]), instances)
