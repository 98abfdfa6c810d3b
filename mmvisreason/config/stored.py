"""The config that a checkpoint carries, cut down to what is safe to build.

MMEngine resolves a dotted ``type`` to any callable and imports what ``_scope_`` names, and mmcv
evaluates ``nms.type``. So a stored config may name only the types of the shipped ones.
"""

import re
from functools import cache
from typing import Any

from mmengine import Config

from mmvisreason.catalog import shipped_text
from mmvisreason.config.loading import walk
from mmvisreason.errors import InputError
from mmvisreason.text import printable
from mmvisreason.weights import Checkpoint

_SCOPES = ("mmdet", "mmpretrain", "mmvisreason")
_FILE_KEYS = ("init_cfg", "pretrained", "graph", "missing", "backend_args", "file_client_args")
_WAY_ON = "Pass the config that it was trained with, as `--config FILE`."


@cache
def _shipped_types() -> frozenset[str]:
    names = re.findall(r'\btype="(?:\w+\.)?(\w+)"', shipped_text())
    return frozenset([*names, *(f"{scope}.{name}" for scope in _SCOPES for name in names)])


def _data(value: Any) -> Any:
    """Copy plain data, without the keys that can name a file. Raise for anything else."""
    if isinstance(value, dict):
        return {key: _data(item) for key, item in value.items() if key not in _FILE_KEYS}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_data, value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"{value!r} is not plain data")


def for_prediction(config: dict[str, Any], source: str) -> dict[str, Any]:
    """Return the model, the test pipeline and the scope of ``config``, and none of its paths."""
    try:
        dataset = config["test_dataloader" if config.get("test_dataloader") else "val_dataloader"]
        while "dataset" in dataset:
            dataset = dataset["dataset"]
        model, pipeline = _data((dict(config["model"]), list(map(dict, dataset["pipeline"]))))
        return dict(
            default_scope=config.get("default_scope", "mmdet"),
            model=model,
            test_dataloader=dict(dataset=dict(pipeline=pipeline)),
        )
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} gives no `model` and `test_dataloader.dataset.pipeline` as plain data. "
            "Pass a config that does, as `--config FILE`."
        ) from error


def unlisted(config: dict[str, Any]) -> str | None:
    """Name the first type or scope that keeps ``config`` from being built on a file's word."""
    for path, node in walk(config):
        types = ("nms",) if path.endswith(".nms") else _shipped_types()
        for key, allowed in dict(type=types, _scope_=_SCOPES, default_scope=_SCOPES).items():
            if key in node and not (isinstance(node[key], str) and node[key] in allowed):
                return printable(f"{path}.{key}={node[key]!r}"[1:200])
    return None


def stored_config(checkpoint: Checkpoint) -> Config:
    """Return what prediction needs of the config in ``checkpoint``."""
    source, config = checkpoint.source, checkpoint.meta.get("resolved_config")
    if not isinstance(config, dict):
        raise InputError(f"{source} holds no config of mmvisreason's. {_WAY_ON}")
    config = for_prediction(config, source)
    if culprit := unlisted(config):
        raise InputError(
            f"The config in {source} has {culprit}, which no shipped config has, and which could "
            f"run code. {_WAY_ON}"
        )
    return Config(config, cfg_text=source, filename=source)  # Without a text, it reads the file.
