"""Read a config, and walk through one."""

import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmvisreason.catalog import find_config
from mmvisreason.errors import InputError


def load_config(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Config:
    """Return a private copy of a config, a file or a shipped name, with dotted ``options`` set."""
    if isinstance(config, Config):
        cfg = Config(config.to_dict(), config.text, config.filename)
    else:
        path = find_config(config)
        try:
            cfg = Config(Config.fromfile(path).to_dict(), filename=str(path))
        except Exception as error:  # A config is the user's own program.
            detail = "".join(traceback.format_exception_only(error)).strip()
            raise InputError(
                f"{path} does not load. Correct it, or its `_base_`:\n{detail}"
            ) from error
    try:
        cfg.merge_from_dict(dict(options or {}))
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(
            f"--cfg-options does not fit the config: {error}. Correct the key."
        ) from error
    if not isinstance(cfg.get("model"), dict):
        raise InputError(f"{cfg.filename} defines no `model`. Name a complete config.")
    return cfg


def walk(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every dictionary in ``node``, itself included, with its dotted key."""
    if isinstance(node, dict):
        yield path, node
        for key, value in list(node.items()):
            yield from walk(value, f"{path}.{key}")
    elif isinstance(node, list | tuple):
        for index, value in enumerate(node):
            yield from walk(value, f"{path}.{index}")


def type_name(node: Mapping | None) -> str:
    """Return a dictionary's ``type`` without its scope."""
    kind = (node or {}).get("type", "")
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]


def is_classifier(cfg: Config) -> bool:
    """Tell whether the model labels whole images, and so reads mmpretrain's kind of data."""
    return type_name(cfg.model) == "ImageClassifier" or cfg.get("default_scope") == "mmpretrain"


def has_masks(cfg: Config) -> bool:
    """Tell whether the model predicts masks."""
    return any(node.get("mask_head") for _, node in walk(cfg.model))


def as_list(value: Any) -> list:
    """Read a key that may hold nothing, one dictionary or several."""
    return list(value) if isinstance(value, list | tuple) else [value] if value else []
