"""What is legal in a COCO file, and yet may not be meant."""

import numpy as np

from mmvisreason.coco.annotations import CocoFile
from mmvisreason.coco.geometry import astray_masks, corners_of, overhangs
from mmvisreason.coco.sections import places_of_repeats
from mmvisreason.problems import warn
from mmvisreason.text import some

_MANY_CROWDS = 0.2  # COCO's share is 0.012.
_AREA_TOLERANCE = 2


def check_meaning(file: CocoFile) -> None:
    """Warn of what changes a whole run."""
    if file.crowd.sum() > _MANY_CROWDS * len(file.crowd) and not file.crowd.all():
        what = f"{file.crowd.sum()} of its {len(file.crowd)} objects have `iscrowd` 1"
        fix = "Crowds are neither trained on nor scored; some tools mark every RLE mask as one"
        warn(file.path, what, fix)
    if alike := places_of_repeats([name.casefold() for name in file.names]):
        groups = [{file.names[at] for at in places} for places in alike.values()]
        if names := [some(sorted(group)) for group in groups if len(group) > 1]:
            warn(
                file.path,
                "some categories differ only in capitals",
                "Merge those that are one",
                names,
            )
    if repeats := places_of_repeats([name or None for name in file.file_names]):
        places = (
            f"{name} has the ids {some(file.image_ids[at] for at in images)}"
            for name, images in repeats.items()
        )
        fix = "Each record takes the objects of the others for background. Merge them"
        warn(file.path, f"{len(repeats)} image files are listed more than once", fix, places)


def _copies(file: CocoFile) -> np.ndarray:
    """Mark the objects that repeat an earlier one's image, category and box."""
    rows = np.column_stack([file.image_of, file.category_of, file.boxes])
    order = np.lexsort(rows.T)
    copies = np.zeros(len(rows), bool)
    copies[order[1:]] = (rows[order[1:]] == rows[order[:-1]]).all(1)
    return copies


def check_objects(file: CocoFile, usable: np.ndarray) -> None:
    """Warn of single objects among the ``usable`` ones."""
    box_areas = (file.boxes[:, 2:] + 1).prod(1)
    wrong_area = (file.areas > _AREA_TOLERANCE * box_areas) | ((file.areas < 1) & (box_areas > 100))
    for marks, what, fix in [
        (_copies(file), "repeat another's class and box", "A copy scores as a miss. Remove it"),
        (overhangs(file, corners_of(file)), "reach out of their image", "Check them, or clip them"),
        (wrong_area, "have an `area` that does not fit their box", "It decides AP by size"),
    ]:
        if items := np.flatnonzero(marks & usable).tolist():
            warn(file.path, f"{len(items)} objects {what}", fix, map(file.describe, items))
    if astray := astray_masks(file, np.flatnonzero(usable & ~file.crowd).tolist()):
        warn(file.path, f"{len(astray)} masks lie elsewhere than their box", "Check them", astray)
