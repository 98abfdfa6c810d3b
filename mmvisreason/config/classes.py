"""The classes are stated once, and everything that depends on them follows."""

from collections import Counter
from collections.abc import Sequence

from mmengine import Config

from mmvisreason.config.loading import walk
from mmvisreason.errors import InputError
from mmvisreason.text import clean_name, some


def _stated_classes(cfg: Config, splits: Sequence[str]) -> list[str] | None:
    """Return the classes that the config gives for ``splits``, wherever it does. All must agree."""
    places = {"metainfo.classes": (cfg.get("metainfo") or {}).get("classes")}
    for split in splits:
        loader = f"{split}_dataloader"
        for path, node in walk(cfg[loader].dataset, f"{loader}.dataset"):
            places[f"{path}.metainfo.classes"] = (node.get("metainfo") or {}).get("classes")
    stated = {
        # `('cat')` is a common way to write one class.
        key: [clean_name(name) for name in ([names] if isinstance(names, str) else names)]
        for key, names in places.items()
        if names
    }
    if not stated:
        return None
    (first, classes), *others = stated.items()
    for key, names in others:
        if names != classes:
            raise InputError(
                f"{first} is {some(classes)}, but {key} is {some(names)}. "
                "State the classes once, as `metainfo = dict(classes=[...])`."
            )
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise InputError(f"{first} repeats {some(repeated)}. Name each class once.")
    return classes


def chosen_classes(cfg: Config, splits: Sequence[str], trained: Sequence[str] | None) -> list[str]:
    """Return the classes that the weights were ``trained`` on, or the config's, or none."""
    stated = _stated_classes(cfg, splits)
    if trained and stated and list(trained) != stated:
        raise InputError(
            f"The weights know the classes {some(trained)}, but `metainfo.classes` is "
            f"{some(stated)}. Remove that key to use the checkpoint's classes, or use the "
            "checkpoint that goes with it."
        )
    return list(trained or stated or [])


def set_class_count(cfg: Config, count: int) -> list[str]:
    """Give every head ``count`` classes."""
    changed = []
    for path, node in walk(cfg.model, "model"):
        if node.get("num_classes", count) != count:
            changed.append(f"{path} (from {node['num_classes']})")
            node["num_classes"] = count
    return [f"num_classes is {count}, as the classes are: {', '.join(changed)}"] if changed else []
