"""One image of ADE20K_2021_17_01: a JSON file, and a PNG for each instance."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from mmvisreason.errors import InputError
from mmvisreason.prepare.ade2016 import read_latin
from mmvisreason.prepare.label_images import read_png, regions_of
from mmvisreason.prepare.pictures import Instance, Picture, Remarks

T = TypeVar("T")
_VISIBLE = 255  # Hidden pixels are 128.


# MATLAB wrote these: any empty value is `[]`, and a list of one is its element.
class _Parts(Struct):
    part_level: int | list[int] = 0
    ispartof: int | list[int] = []


class _Object(Struct):
    id: int
    name: str | list[str]
    raw_name: str | list[str]
    parts: _Parts
    hypernym: str | list[str] = []
    instance_mask: str | list[str] = []


class _Annotation(Struct):
    imsize: Annotated[list[Annotated[int, Meta(gt=0)]], Meta(min_length=2)]
    object: _Object | list[_Object] = []


class _File(Struct):
    annotation: _Annotation


def _all(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


def _text(value: str | list[str]) -> str:
    return ", ".join(_all(value)).strip()


def read_2021(stem: Path, parts: bool, remarks: Remarks) -> Picture:
    """Read the image whose files start with ``stem``."""
    path = Path(f"{stem}.json")
    try:
        content = msgspec.json.decode(read_latin(path), type=_File, strict=False).annotation
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not an ADE20K annotation: {error}.") from error
    picture = Picture(stem.name, "", (content.imsize[0], content.imsize[1]), [])
    kept: list[_Object] = []
    for record in _all(content.object):
        level, place = max(_all(record.parts.part_level), default=0), f"{path}, id {record.id}"
        if level and not parts:
            continue
        # The records are not in the order of the `_seg.png` values, so each mask is needed.
        mask_path = stem.parent / _text(record.instance_mask)
        if not mask_path.is_file():
            remarks.add("Instances are left out, as they have no mask file", place)
            continue
        mask = read_png(mask_path, "L")
        if (size := mask.size[::-1]) != picture.size:
            raise InputError(f"{mask_path} has the size {size}, not imsize {picture.size}.")
        if (region := regions_of(mask).get(_VISIBLE)) is None:
            remarks.add("Instances are left out, as they have no visible pixel", place)
            continue
        sense = _text(record.name)
        picture.instances.append(Instance(_text(record.raw_name), *region, level, sense=sense))
        kept.append(record)
        if ancestors := [name for name in map(str.strip, _all(record.hypernym)) if name != sense]:
            picture.hypernyms[sense] = ancestors
    positions = {record.id: at for at, record in enumerate(kept)}
    for record, instance in zip(kept, picture.instances, strict=True):
        instance.parent = next(map(positions.get, _all(record.parts.ispartof)), None)
    return picture
