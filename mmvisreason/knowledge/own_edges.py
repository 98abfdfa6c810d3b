"""The user's own edges, from a CSV file."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from mmvisreason.errors import InputError
from mmvisreason.files import read_text
from mmvisreason.knowledge.graph import Links
from mmvisreason.text import clean_name

_COLUMNS = ("subject", "relation", "object")
_NUMBER = re.compile(r"[\d.,]*\d")


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row below the header with its line number. The header shows the separator."""
    text = read_text(path)
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        header: list[str] = []
        try:
            for row in reader:
                cells = [clean_name(cell) for cell in row]
                if set(_COLUMNS) <= set(folded := [cell.lower() for cell in cells]):
                    header = folded
                    if repeated := [n for n in (*_COLUMNS, "weight") if header.count(n) > 1]:
                        raise csv.Error(f"two columns are named {repeated[0]}. Keep one")
                elif header and any(cells[len(header) :]):
                    raise csv.Error("more cells than the header. Quote cells that hold a comma")
                elif header and any(cells):
                    yield (
                        reader.line_num,
                        dict(zip_longest(header, cells[: len(header)], fillvalue="")),
                    )
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
        if header:
            return
    raise InputError(f"{path} has no header. Begin it with the line {','.join(_COLUMNS)},weight.")


def _spelt(name: str, spellings: dict[str, list[str]], place: str) -> str:
    """Return the data's spelling of a class. Case matters only if two classes differ in it."""
    found = spellings.get(name.casefold(), [])
    if name not in found and len(found) != 1:
        raise InputError(f"{place}: {name!r} is no class. Spell it as the data does.")
    return name if name in found else found[0]


def _weight(row: dict[str, str], place: str) -> float:
    numbers = [column for column, cell in row.items() if _NUMBER.fullmatch(cell)]
    if "weight" not in row and (strays := [name for name in numbers if name not in _COLUMNS]):
        raise InputError(
            f"{place} has a number under {strays[0]!r}. Name that column weight, or remove it."
        )
    try:
        weight = float(row.get("weight") or 1)
    except ValueError:
        weight = math.nan
    if not 0 < weight < 1e30:
        raise InputError(
            f"{place}: the weight is {row['weight']!r}. Write a positive number such as 0.5."
        )
    return weight


def own_links(path: Path, classes: Sequence[str], others: Collection[str]) -> dict[str, Links]:
    """Read rows of subject, relation, object and an optional weight, by relation.

    Rows that name one of ``others``, the categories that are no classes, are left out.
    """
    label = {name: index for index, name in enumerate(classes)}
    spellings = defaultdict(list)
    for name in {*classes, *others}:
        spellings[name.casefold()].append(name)
    links: dict[str, Links] = defaultdict(dict)
    for line, row in _rows(path):
        place = f"{path}, line {line}"
        if empty := [column for column in _COLUMNS if not row.get(column)]:
            raise InputError(f"{place} has no {empty[0]}. Fill it in, or remove the line.")
        ends = [_spelt(row[column], spellings, place) for column in ("subject", "object")]
        kind, weight = " ".join(row["relation"].lower().split()), _weight(row, place)
        if not kind.isprintable():
            raise InputError(f"{place}: the relation {kind!r} has a hidden character. Remove it.")
        if all(name in label for name in ends):
            pair = label[ends[0]], label[ends[1]]
            links[kind][pair] = links[kind].get(pair, 0) + weight
    if not links:
        raise InputError(f"{path} has no edge between two classes. Add rows, or leave it out.")
    return links
