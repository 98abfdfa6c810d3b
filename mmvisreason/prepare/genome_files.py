"""The records of Visual Genome's JSON files. Older versions call every id ``id``."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from mmvisreason.coco.records import read_records
from mmvisreason.errors import InputError


class Entry(Struct, gc=False, kw_only=True):
    image_id: int | None = None
    id: int | None = None


class ImageData(Entry):
    width: int
    height: int
    url: str = ""
    coco_id: int | None = None


class Thing(Struct, gc=False):
    synsets: Sequence[str] | None = None


class Box(Thing, kw_only=True):
    x: int | float
    y: int | float
    w: int | float
    h: int | float


class Objects(Entry):
    objects: list[Box] = []


class Relationship(Struct, gc=False):
    """Its ends are read from its own records, since their ids may be gone from objects.json."""

    predicate: str
    subject: Thing
    object: Thing


class Relationships(Entry):
    relationships: list[Relationship] = []


E = TypeVar("E", bound=Entry)


def read_entries(path: Path, kind: type[E]) -> dict[int, E]:
    """Read a list with an entry for each image, by image id."""
    entries: dict[int, E] = {}
    listed: list[E] = read_records(path, list[kind], f"Visual Genome's {path.name}")  # type: ignore[valid-type]
    for position, entry in enumerate(listed):
        image = entry.id if entry.image_id is None else entry.image_id
        if image is None or image in entries:
            problem = "has no `image_id`" if image is None else f"repeats the image {image}"
            raise InputError(f"{path}: entry {position} {problem}. Download the file again.")
        entries[image] = entry
    return entries
