"""Find one's way in a config, which is nested dictionaries and lists."""

from collections.abc import Iterator
from typing import Any

from mmengine.registry import MODELS, Registry


def walk(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every dictionary in ``node``, itself included, with its dotted key."""
    if isinstance(node, dict):
        yield path, node
    if isinstance(node, dict | list | tuple):
        for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
            yield from walk(value, f"{path}.{key}".lstrip("."))


def flatten(node: Any) -> dict[str, str]:
    """Map each dotted key to its value as text, for comparing, without MMEngine's own marks."""
    return {
        f"{path}.{key}".lstrip("."): repr(list(value) if isinstance(value, tuple) else value)
        for path, inner in walk(node if isinstance(node, dict) else dict(value=node))
        for key, value in inner.items()
        if key not in ("_scope_", "_delete_") and not (value and any(walk(value)))
    }


def lookup(node: Any, key: str) -> Any:
    """Return the value of a dotted key, or None."""
    for name in key.split("."):
        node = dict(enumerate(node)) if isinstance(node, list | tuple) else node
        node = node.get(int(name) if name.isdecimal() else name) if hasattr(node, "get") else None
    return node


def as_list(value: Any) -> list:
    """Read a key that may hold nothing, one value or several."""
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def type_name(node: Any) -> str:
    """Return a dictionary's ``type`` without its scope. A list of parts is a sequence."""
    kind = "Sequential" if isinstance(node, list | tuple) else (node or {}).get("type", "")
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]


def class_of(node: Any, registry: Registry = MODELS) -> type:
    """Return the class that a dictionary names, or ``object`` if it names none."""
    kind = node.get("type") if isinstance(node, dict) else None
    if isinstance(kind, str):
        with registry.switch_scope_and_registry(node.get("_scope_")) as scoped:
            kind = scoped.get(kind)
    return kind if isinstance(kind, type) else object


def datasets_of(cfg: Any, split: str) -> dict[str, Any]:
    """Return the data sets of train, val or test by dotted key, from inside any wrappers."""
    top = f"{split}_dataloader.dataset"
    return {
        path: node
        for path, node in walk(lookup(cfg, top), top)
        if path.rstrip(".0123456789").endswith((".dataset", ".datasets"))
        and not {"dataset", "datasets"} & set(node)
    }
