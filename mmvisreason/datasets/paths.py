"""Find files under names that were written on another system."""

# pathlib takes seconds for COCO's 118,000 names.
# ruff: noqa: PTH110, PTH118, PTH208

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def find_files(paths: Sequence[str]) -> list[str | None]:
    """Return each path as the disk spells it, or None where there is no such file.

    Windows ignores case, and macOS stores accents apart from their letters. So a name stands for
    the one file that differs from it only in those ways, unless another path names that file.
    """

    @cache
    def listing(folder: str) -> set[str]:  # One listing, not a request to the server per file.
        try:
            return set(os.listdir(folder or "."))
        except OSError:
            return set()

    @cache
    def spellings(folder: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in listing(folder):
            found[_fold(name)].append(name)
        return found

    def find(path: str) -> str | None:
        folder, name = os.path.split(path)
        if name in listing(folder) or os.path.exists(path or "."):
            return path
        if (parent := find_folder(folder)) is None:
            return None
        names = spellings(parent).get(_fold(name), [])
        names = [name] if name in names else names
        return os.path.join(parent, names[0]) if len(names) == 1 else None

    find_folder, named = cache(find), set(paths)
    found = zip(paths, map(find, paths), strict=True)
    return [None if real != path and real in named else real for path, real in found]
