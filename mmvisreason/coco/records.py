"""The records of COCO-format files, as labelling tools write them. Other keys are ignored."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from mmvisreason.errors import InputError
from mmvisreason.files import reading

T = TypeVar("T")
Id = int | float | str
Side = Annotated[int, Meta(gt=0, lt=2**16)]  # An RLE counts the pixels in 32 bits.
Box = tuple[float, float, float, float]  # x, y, width, height in pixels.
ABSENT = Raw()
_WHOLE_NUMBER = re.compile(r"(-?\d{1,100})(\.0*)?")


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
    """The records, still as text, so that each bad one can be named."""

    images: list[Raw]
    categories: list[Raw]
    annotations: list[Raw] = []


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
    return int(number[1]) if (number := _WHOLE_NUMBER.fullmatch(value)) else value


def _excerpt(text: bytes, message: str) -> str:
    """Show the place of a syntax error, such as the ``NaN`` that Python's ``json`` writes."""
    if not (place := re.search(r"\(byte (\d+)\)", message)):
        return ""
    at = int(place[1])
    line, near = text.count(b"\n", 0, at) + 1, text[max(at - 30, 0) : at + 15]
    return f", on line {line} near {' '.join(near.decode(errors='ignore').split())!r}"


@contextmanager
def parsing(path: Path, description: str, text: bytes | None = None) -> Iterator[bytes]:
    """Give a JSON file's bytes, unless they are at hand, and name the place that does not parse."""
    with reading(path):
        text = text or path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        yield text
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        with reading(path):
            text.decode()
        problem = f"{error}{_excerpt(text, str(error))}"
        raise InputError(f"{path} is not {description}: {problem}. Correct it there.") from error


def read_records(path: Path, kind: type[T], description: str, text: bytes | None = None) -> T:
    """Parse a JSON file into ``kind``, or name the record that does not fit."""
    with parsing(path, description, text) as text:
        return msgspec.json.decode(text, type=kind, strict=False)
