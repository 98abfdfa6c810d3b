"""The table of layouts, and the search through it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mmvisreason.coco.annotations import CocoFile, read_coco
from mmvisreason.errors import InputError
from mmvisreason.text import some

Holds = Literal["objects", "labels"]


@dataclass(frozen=True)
class Split:
    """The training or validation part of a data set, found and not yet read.

    Attributes:
        source: The file or folder of its annotations or labels.
        images: For objects: the folder that the images' file names are relative to.
        names: For labels: the class names, or None where the labels are bare numbers.
        read: For labels: returns the images, as paths or as an (N, H, W, 3) uint8 RGB array, and
            their (N,) places among the ``names``.
        holds_both: For labels: the source divides its images between the splits itself.
    """

    source: Path
    names: list[str] | None = None
    read: Any = None
    holds_both: bool = False
    images: Path = Path()


class Layout(NamedTuple):
    """One way in which a data set lies on disk.

    Attributes:
        holds: Objects in images, or one label for each image.
        files: What it consists of, for messages. ``{split}`` stands for train or val.
        find: Given the data's folder and ``'train'`` or ``'val'``, returns the split or None.
        to_coco: For objects that are not in COCO's format: turns the split's ``source`` into a
            COCO document, which is then checked like any annotation file.
    """

    holds: Holds
    files: str
    find: Callable[[Path, str], Split | None]
    to_coco: Callable[[Path], dict[str, Any]] | None = None


LAYOUTS: dict[str, Layout] = {}
"""By name. Later rows are tried first, so that one of your own comes before ours."""


def find_split(root: Path, split: str, holds: Holds) -> tuple[str, Split]:
    """Find train or val under ``root``, and name its layout."""
    if not root.is_dir():
        raise InputError(
            f"The data folder {root} does not exist. Put the data there, or name its folder with "
            "`--data-root DIR`."
        )
    rows = {name: row for name, row in reversed(LAYOUTS.items()) if row.holds == holds}
    for name, row in rows.items():
        if found := row.find(root, split):
            names = found.names or []
            if len(set(names)) < len(names):
                repeated = some({own for own in names if names.count(own) > 1})
                raise InputError(f"{found.source} repeats the class {repeated}. Name each once.")
            return name, found
    known = "; ".join(row.files.format(split=split) for row in rows.values())
    way_on = " To train without it, pass `--no-validate`." if split == "val" else ""
    raise InputError(f"{root} holds no `{split}` data. Give it one of these: {known}.{way_on}")


def read_annotations(
    path: str | Path, layout: str | None = None, *, quiet: bool = True
) -> CocoFile:
    """Read a split's objects, which are in COCO's format unless a ``layout`` is named."""
    if layout and layout not in LAYOUTS:
        raise InputError(f"There is no layout {layout!r}. Name its module in `custom_imports`.")
    return read_coco(path, quiet=quiet, convert=LAYOUTS[layout].to_coco if layout else None)
