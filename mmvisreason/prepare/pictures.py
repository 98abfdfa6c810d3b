"""What every data set is read into, and the account of what did not fit."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from msgspec import Struct
from PIL import Image

from mmvisreason.images import QUARTER_TURNS, orientation

Size = tuple[int, int]
"""Height and width in pixels."""

ABSENT = "Images are not on disk, and training will ask for them"


class Instance(Struct, gc=False):
    """An object or a part.

    Attributes:
        bbox: x, y, width and height in pixels.
        level: 0 for an object, 1 for its parts and so on, where the data has parts.
        parent: The position of its whole among the picture's instances.
        sense: ADE20K's WordNet name.
    """

    name: str
    bbox: tuple[float, float, float, float]
    area: float
    segmentation: dict[str, Any] | None = None
    level: int | None = None
    parent: int | None = None
    sense: str = ""


class Picture(Struct):
    """An image. ``hypernyms`` lists the ancestors of its instances' senses, the nearest first."""

    id: int | str
    file_name: str
    size: Size
    instances: list[Instance]
    hypernyms: dict[str, list[str]] = {}
    coco_id: int | None = None


class Remarks:
    """The places where the data was not taken as it stands, by what was done and why."""

    def __init__(self) -> None:
        self.places: dict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, *places: object) -> None:
        for place in places:
            self.places[reason].append(str(place))


def stored_size(path: Path) -> tuple[Size, bool]:
    """Return the size in an image's header, and whether loading swaps its sides, as EXIF asks."""
    with Image.open(path) as image:
        return (image.height, image.width), orientation(image) in QUARTER_TURNS
