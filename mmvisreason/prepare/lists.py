"""Class and split lists: the authors', or the user's in the same form."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from mmvisreason.errors import InputError
from mmvisreason.files import read_text
from mmvisreason.prepare.pictures import Picture
from mmvisreason.text import clean_name

Id = TypeVar("Id")
Line = tuple[str, str]
"""A line's place, for messages, and its text."""

_NO_NAMES = ("", "-")  # The second heads ADE20K's list.


def read_lines(path: Path) -> list[Line]:
    """Return the lines that are not blank."""
    numbered = enumerate(map(clean_name, read_text(path).split("\n")), 1)
    return [(f"{path}, line {number}", text) for number, text in numbered if text]


def distinct(entries: Iterable[tuple[str, Id]]) -> list[Id]:
    """Return the values of (place, value) pairs, of which none may come twice."""
    places: dict[Id, str] = {}
    for place, value in entries:
        if value in places:
            raise InputError(f"{place} repeats {value!r} of {places[value]}. Keep one of them.")
        places[value] = place
    return list(places)


def groups_in(folder: Path | None, *groups: Sequence[str]) -> list[list[Path]]:
    """Return the paths of each group of files that ``folder`` has, and no paths for the others."""
    if folder is None:
        return [[] for _ in groups]
    paths = [[folder / name for name in group] for group in groups]
    found = [group if any(path.exists() for path in group) else [] for group in paths]
    if not any(found):
        names = ", or ".join(" and ".join(group) for group in groups)
        raise InputError(f"{folder} holds no lists. `--lists` names a folder with {names}.")
    return found


def _frequent(
    path: Path, names: Sequence[Line], counts: Sequence[Line], min_count: int
) -> list[str]:
    for place, count in counts:
        if not count.isdecimal():
            raise InputError(f"{place}: {count!r} is no count. Write digits only.")
    rows = zip(distinct(names), counts, strict=True)
    classes = [name for name, (_, n) in rows if int(n) >= min_count and name not in _NO_NAMES]
    if not classes:
        raise InputError(f"{path} has no count of {min_count} or more. Lower `--min-count`.")
    return classes


def ade_classes(names: Path, counts: Path, min_count: int) -> list[str]:
    """Read raw names, and the count of each on the same line of a second file."""
    first, second = read_lines(names), read_lines(counts)
    if len(first) != len(second):
        raise InputError(
            f"{names} has {len(first)} entries, but {counts} has {len(second)}. "
            "Give each name its count, with no heading."
        )
    return _frequent(counts, first, second, min_count)


def genome_classes(path: Path, min_count: int) -> list[str]:
    """Read lines of ``synset:count``."""
    rows = [(place, *text.rpartition(":")) for place, text in read_lines(path)]
    for place, name, _, count in rows:
        if not name:
            raise InputError(f"{place} is {count!r}. Write synset:count, as in tree.n.01:75.")
    names = [(place, name.strip()) for place, name, _, _ in rows]
    return _frequent(path, names, [(place, n.strip()) for place, _, _, n in rows], min_count)


def counted_classes(pictures: Iterable[Picture], min_count: int) -> list[str]:
    """Return the names with at least ``min_count`` instances, in alphabetical order."""
    counts = Counter(item.name for picture in pictures for item in picture.instances)
    return sorted(name for name, n in counts.items() if n >= min_count and name not in _NO_NAMES)


def read_splits(
    paths: Sequence[Path], parse: Callable[[str], Id | None], known: Collection[Id], source: str
) -> list[list[Id]]:
    """Read files that name an image a line, by any path. ``parse`` maps a stem to a known id."""
    files = []
    for path in paths:
        entries = []
        for place, text in read_lines(path):
            image = parse(Path(text.replace("\\", "/")).stem)
            if image is None or image not in known:
                raise InputError(
                    f"{place}: {text!r} is not among {source}. Complete the download, or remove "
                    "the line."
                )
            entries.append((place, image))
        files.append(entries)
    distinct(entry for entries in files for entry in entries)
    return [[image for _, image in entries] for entries in files]
