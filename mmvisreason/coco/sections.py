"""Parse the three lists of an annotation file. Each bad record is reported and left out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Raw

from mmvisreason.coco.records import Annotation, Id, canonical
from mmvisreason.problems import fault

T = TypeVar("T")

UNKNOWN, LEFT_OUT = -1, -2  # In place of a position: no such record, or one that was reported.
_AT_ONCE = 20_000  # Objects that exist as Python objects at one time.
_FORMS = {
    "images": "Give each an `id`, a `file_name`, and its `width` and `height` in pixels",
    "categories": "Give each an `id` and a `name`",
    "annotations": "Give each an `image_id`, a `category_id` and a `bbox` of four numbers",
}


def look_up(ids: Sequence[Id], index: Mapping[Any, int]) -> np.ndarray:
    """Return the position of each id, or ``UNKNOWN``."""
    found = np.fromiter(map(index.get, ids, repeat(UNKNOWN)), np.int64, len(ids))
    others = np.flatnonzero(found == UNKNOWN).tolist()
    found[others] = [index.get(canonical(ids[at]), UNKNOWN) for at in others]
    return found


def _parse(path: Path, section: str, raws: list[Raw], kind: type[T]) -> Iterator[tuple[int, T]]:
    """Yield the records that fit ``kind``, each after its position."""
    decode, misfits = msgspec.json.Decoder(kind, strict=False).decode, []
    for position, raw in enumerate(raws):
        try:
            yield position, decode(raw)
        except msgspec.ValidationError as error:
            problem, _, key = str(error).partition(" - at `$")
            misfits.append(f"{section}[{position}]{key.rstrip('`')}: {problem}")
    if misfits:
        fault(path, f"{len(misfits)} {section} are malformed", _FORMS[section], misfits)


def places_of_repeats(values: Sequence[Any]) -> dict[Any, list[int]]:
    """Return the positions of each value that occurs more than once, other than None."""
    places = defaultdict(list)
    if len(set(values)) < len(values):
        counts = Counter(values)
        for position, value in enumerate(values):
            if value is not None and counts[value] > 1:
                places[value].append(position)
    return places


def read_listed(
    path: Path, section: str, raws: list[Raw], kind: type
) -> tuple[dict[int | str, Any], dict[int | str, int]]:
    """Return the images or the categories by id, and ``LEFT_OUT`` by the id of each bad one."""
    records: dict[int, Any] = dict(_parse(path, section, raws, kind))
    ids = [canonical(records[at].id) if at in records else None for at in range(len(raws))]
    if repeats := places_of_repeats(ids):
        places = (
            f"id {value!r} is on {' and '.join(f'{section}[{at}]' for at in positions)}"
            for value, positions in repeats.items()
        )
        fault(path, f"`{section}` repeats {len(repeats)} ids", "Give each its own id", places)
    left_out = {}
    for position in set(range(len(raws))) - records.keys():
        with suppress(KeyError, TypeError, AttributeError, msgspec.DecodeError):
            left_out[canonical(msgspec.json.decode(raws[position])["id"])] = LEFT_OUT
    return {ids[at]: record for at, record in records.items()}, left_out  # type: ignore[misc]


def read_objects(
    path: Path, text: bytes, raws: list[Raw], indices: Mapping[str, Mapping[Any, int]]
) -> dict[str, np.ndarray]:
    """Return the annotations as columns under the file's keys. An absent number is NaN.

    ``image_id`` and ``category_id`` become positions in their ``indices``, ``segmentation`` a
    start and an end in ``text``, and ``record`` is the position in the file.
    """
    parsed = _parse(path, "annotations", raws, Annotation)
    parts, unknown, end = defaultdict(list), defaultdict(list), 0
    while True:
        chunk = dict(islice(parsed, _AT_ONCE))
        items = list(chunk.values())
        spans: list[int] = []
        for item in items:  # An earlier place with the same bytes serves as well.
            start = text.index(item.segmentation, end)
            spans += (start, end := start + len(item.segmentation))
        columns = dict(
            record=np.array(list(chunk), np.int64),
            id=np.array([None if i.id is None else canonical(i.id) for i in items], object),
            bbox=np.fromiter(chain(*[item.bbox for item in items]), np.float64).reshape(-1, 4),
            area=np.array([item.area for item in items], np.float64),
            iscrowd=np.array([item.iscrowd for item in items], np.float32),
            ignore=np.array([bool(item.ignore) for item in items], bool),
            segmentation=np.array(spans, np.int64).reshape(-1, 2),
        )
        for key, index in indices.items():
            ids = [getattr(item, key) for item in items]
            columns[key] = look_up(ids, index)
            for at in np.flatnonzero(columns[key] == UNKNOWN).tolist():
                unknown[key].append(f"annotations[{columns['record'][at]}] has {key} {ids[at]!r}")
        listed = np.all([columns[key] >= 0 for key in indices], axis=0)
        for key, column in columns.items():
            parts[key].append(column[listed])
        if len(items) < _AT_ONCE:
            break
    for key, records in unknown.items():
        what = f"{len(records)} annotations refer to what the file does not list"
        fault(path, what, f"List each {key}, or remove its annotations", records)
    return {key: np.concatenate(parts.pop(key)) for key in list(parts)}
