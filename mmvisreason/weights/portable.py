"""Safetensors files whose header holds a checkpoint's ``meta``, as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from mmvisreason.files import replacing

_KEY = "mmvisreason"
_TUPLE = "__tuple__"  # mmcv's transforms tell a tuple from a list.


def _mark_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mark_tuples(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = list(map(_mark_tuples, value))
        return {_TUPLE: items} if isinstance(value, tuple) else items
    return value


def _restore_tuple(node: dict[str, Any]) -> Any:
    return tuple(node[_TUPLE]) if _TUPLE in node else node


def write_safetensors(path: Path, state: Mapping[str, Tensor], meta: dict[str, Any]) -> None:
    """Write CPU tensors, and ``meta``, which is plain data."""
    # The format takes neither channels-last tensors nor two names for one.
    tensors = {key: value.flatten().clone().view(value.shape) for key, value in state.items()}
    header = {"format": "pt", _KEY: json.dumps(_mark_tuples(meta))}
    with replacing(path) as file:
        file.write(save(tensors, header))


def read_safetensors(path: Path) -> dict[str, Any]:
    """Return ``state_dict`` and ``meta``, which is empty in a file that is not ours."""
    with safe_open(path, "pt") as file:
        text = (file.metadata() or {}).get(_KEY, "{}")
    return dict(state_dict=load_file(path), meta=json.loads(text, object_hook=_restore_tuple))
