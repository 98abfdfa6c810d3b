"""The user's own edges, from a CSV file."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from mmvisreason.coco.annotations import clean_name
from mmvisreason.errors import InputError
from mmvisreason.files import read_text
from mmvisreason.knowledge.graph import Links

_COLUMNS = ("subject", "relation", "object")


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
                elif header and any(cells[len(header) :]):
                    raise csv.Error("more cells than the header. Quote cells that hold a comma")
                elif header and any(cells):
                    yield reader.line_num, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
        if header:
            return
    raise InputError(f"{path} has no header. Begin it with the line {','.join(_COLUMNS)},weight.")


def own_links(path: Path, classes: Sequence[str], others: Collection[str]) -> dict[str, Links]:
    """Read rows of subject, relation, object and an optional weight, by relation.

    Rows that name one of ``others``, the categories that are no classes, are left out.
    """
    label = {name: index for index, name in enumerate(classes)}
    links: dict[str, Links] = defaultdict(dict)
    for line, row in _rows(path):
        place = f"{path}, line {line}"
        if empty := [column for column in _COLUMNS if not row.get(column)]:
            raise InputError(f"{place} has no {empty[0]}. Fill it in, or remove the line.")
        ends = row["subject"], row["object"]
        if unknown := [name for name in ends if name not in label and name not in others]:
            raise InputError(f"{place}: {unknown[0]!r} is no class. Spell it as the data does.")
        try:
            weight = float(row.get("weight") or 1)
        except ValueError:
            weight = math.nan
        if not 0 < weight < 1e30:
            raise InputError(
                f"{place}: the weight is {row['weight']!r}. Write a positive number such as 0.5."
            )
        if all(name in label for name in ends):
            pair, kind = (label[ends[0]], label[ends[1]]), " ".join(row["relation"].lower().split())
            links[kind][pair] = links[kind].get(pair, 0) + weight
    if not links:
        raise InputError(f"{path} has no edge between two classes. Add rows, or leave it out.")
    return links
