"""Match a model's classes to a file's categories, by name. Label i is always ``classes[i]``."""

import difflib
from collections.abc import Sequence

import numpy as np

from mmvisreason.coco.annotations import CocoFile, some


def _nearest(name: str, candidates: Sequence[str]) -> str:
    folded = {candidate.casefold(): candidate for candidate in candidates}
    near = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[near[0]]!r} for {name!r}?" if near else ""


def check_classes(
    file: CocoFile, classes: Sequence[str], *, training: bool, subset: bool
) -> dict[str, int]:
    """Stop where ``classes`` and the file disagree by more than can be meant.

    Returns the number of objects in each category that is left out.

    Args:
        training: Every class must be a category. A validation file may omit some, as labelling
            tools list only what occurs, provided that all its objects have a class.
        subset: The classes were chosen, so objects of other categories may be left out.
    """
    counts, wanted = file.instance_counts(), set(classes)
    absent = [name for name in classes if name not in counts]
    spare = [name for name in counts if name not in wanted]
    left_out = {name: counts[name] for name in spare if counts[name]}
    if (absent and (training or left_out)) or (left_out and not subset):
        file.refuse(
            "its categories do not match the classes. "
            f"Only among the classes: {some(absent) or 'none'}. "
            f"Only in the file: {some(spare) or 'none'}."
            f"{''.join(_nearest(name, spare) for name in absent[:5])} "
            "Use the same names in all files, and in `metainfo.classes` if the config has it; "
            "that key can also choose a subset"
        )
    if not any(counts.get(name) for name in classes) and (training or len(file.boxes)):
        file.refuse(f"it has no object of {some(classes)}. Check the file and the classes")
    return left_out


def labels_of(file: CocoFile, classes: Sequence[str]) -> np.ndarray:
    """Return each object's label, or -1 where its category is not among ``classes``."""
    label = {name: index for index, name in enumerate(classes)}
    return np.array([label.get(name, -1) for name in file.names])[file.category_of]
