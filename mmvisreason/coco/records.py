"""The records of COCO-format files, as labelling tools write them. Other keys are ignored."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from mmvisreason.errors import InputError

T = TypeVar("T")
Id = int | float | str
Side = Annotated[int, Meta(gt=0)]
Box = tuple[float, float, float, float]  # x, y, width, height in pixels.
ABSENT = Raw(b"null")


class Image(Struct, gc=False):
    id: Id
    width: Side
    height: Side
    file_name: str = ""


class Category(Struct, gc=False):
    id: Id
    name: str | int
    supercategory: Any = None


class Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    id: Id | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None
    segmentation: Raw = ABSENT  # Most of a file, so it is parsed only where it is read.


class Document(Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] = []


class Result(Struct, gc=False):
    image_id: Id
    category_id: Id
    score: float
    bbox: Box | None = None
    segmentation: Raw = ABSENT


def canonical(value: Id) -> int | str:
    """Make the ids 7, 7.0 and "7" one and the same."""
    if isinstance(value, int):
        return value
    if isinstance(value, float):
        return int(value) if math.isfinite(value) and value.is_integer() else str(value)
    return int(value) if value.isdecimal() else value


def _excerpt(text: str, message: str) -> str:
    """Show the place of a syntax error, such as the ``NaN`` that Python's ``json`` writes."""
    if not (place := re.search(r"\(byte (\d+)\)", message)):
        return ""
    data, at = text.encode(), int(place[1])
    line, near = data.count(b"\n", 0, at) + 1, data[max(at - 30, 0) : at + 15]
    return f", on line {line} near {' '.join(near.decode(errors='ignore').split())!r}"


def read_records(path: Path, kind: type[T], description: str) -> T:
    """Parse a JSON file into ``kind``, or name the record that does not fit."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return msgspec.json.decode(text, type=kind, strict=False)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 at byte {error.start}. Save it as UTF-8.") from error
    except msgspec.DecodeError as error:
        problem = f"{error}{_excerpt(text, str(error))}"
        raise InputError(f"{path} is not {description}: {problem}. Correct it there.") from error
