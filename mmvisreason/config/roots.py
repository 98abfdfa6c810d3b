"""Tell the data folders that base configs name from those that a user has chosen."""

import re
from functools import cache
from pathlib import Path

from mmengine import Config

from mmvisreason.catalog import shipped_text

_MMDET_ROOT = "data/coco/"  # Its base configs leave this in the `data_root` key too.


@cache
def _default_roots() -> frozenset[str]:
    shipped = re.findall(r'"((?:data|work_dirs)/[^"]+)"', shipped_text())
    return frozenset([_MMDET_ROOT, *shipped])


def is_inherited(path: str | Path) -> bool:
    """Tell whether a file or folder is still where a base config put it.

    That is under any ``"data/..."`` or ``"work_dirs/..."`` that a shipped config spells out.
    """
    return any(Path(path).is_relative_to(root) for root in _default_roots())


def stated_root(cfg: Config) -> str | None:
    """Return the ``data_root`` key, if the user has set it."""
    root = cfg.get("data_root")
    return root if root and root != _MMDET_ROOT else None
