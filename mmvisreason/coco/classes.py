"""Match a model's classes to the data's, by name. Label i is always ``classes[i]``."""

from collections.abc import Mapping, Sequence

import numpy as np

from mmvisreason.coco.annotations import CocoFile
from mmvisreason.problems import fault
from mmvisreason.text import nearest, some


def match_names(
    source: object,
    counts: Mapping[str, int],
    classes: Sequence[str],
    *,
    training: bool,
    subset: bool,
) -> dict[str, int]:
    """Stop where ``classes`` and the data of ``source`` disagree by more than can be meant.

    Returns the ``counts`` of the names that are left out.

    Args:
        counts: The data's class names, each with its number of objects or images.
        training: Every class must be among them. Validation data may omit some, as labelling
            tools list only what occurs, provided that all it holds has a class.
        subset: The classes were chosen, so the data's others may be left out.
    """
    wanted = set(classes)
    absent = [name for name in classes if name not in counts]
    spare = [name for name in counts if name not in wanted]
    left_out = {name: counts[name] for name in spare if counts[name]}
    if (absent and (training or left_out)) or (left_out and not subset):
        guesses = ((name, nearest(name, spare)) for name in absent[:5])
        hints = "".join(f"Did you mean {near!r} for {name!r}? " for name, near in guesses if near)
        fault(
            source,
            f"its names do not match the classes. Only among the classes: {some(absent) or 'none'}."
            f" Only in the data: {some(spare) or 'none'}",
            f"{hints}Use the same names in all splits, and in `metainfo.classes` if the config has "
            "it; that key can also choose a subset",
        )
    elif not any(counts.get(name) for name in classes) and (training or left_out):
        fault(source, f"it has no object of {some(classes)}", "Check the data and the classes")
    return left_out


def check_classes(
    file: CocoFile, classes: Sequence[str], *, training: bool, subset: bool
) -> dict[str, int]:
    """Apply ``match_names`` to a file's categories."""
    return match_names(file.path, file.instance_counts(), classes, training=training, subset=subset)


def labels_of(file: CocoFile, classes: Sequence[str]) -> np.ndarray:
    """Return each object's label, or -1 where its category is not among ``classes``."""
    label = {name: index for index, name in enumerate(classes)}
    return np.array([label.get(name, -1) for name in file.names])[file.category_of]
