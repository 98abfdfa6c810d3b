"""One image of ADE20K_2016_07_26: a text line for each instance, and a PNG for each level."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from mmvisreason.errors import InputError
from mmvisreason.prepare.label_images import best_covers, read_png, regions_of
from mmvisreason.prepare.pictures import Instance, Picture, Remarks

_FIELDS = 6


def read_latin(path: Path) -> str:
    """Read one of ADE20K's own text files, not all of which are UTF-8."""
    try:
        return path.read_text(encoding="latin-1")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _levels(path: Path) -> dict[int, dict[int, tuple[str, str]]]:
    """Return the WordNet name and the raw name, by level and number."""
    levels: dict[int, dict[int, tuple[str, str]]] = defaultdict(dict)
    for line, text in enumerate(read_latin(path).split("\n"), 1):
        fields = [field.strip() for field in text.split("#", _FIELDS - 1)]
        if fields == [""]:
            continue
        if len(fields) < _FIELDS or not (fields[0].isdecimal() and fields[1].isdecimal()):
            raise InputError(
                f"{path}, line {line} is not `number # level # occluded # name # raw name # "
                "attributes`."
            )
        number, level = int(fields[0]), int(fields[1])
        if number in levels[level]:
            raise InputError(f"{path}, line {line} repeats instance {number} of level {level}.")
        levels[level][number] = fields[3], fields[4]
    return levels


def read_2016(stem: Path, parts: bool, remarks: Remarks) -> Picture | None:
    """Read the image whose files start with ``stem``, unless its objects cannot be named."""
    levels = _levels(Path(f"{stem}_atr.txt"))
    instances: list[Instance] = []
    above: np.ndarray | None = None
    positions: dict[int, int] = {}  # Of the level above, by blue value.
    for level in range(max(levels, default=0) + 1 if parts else 1):
        path = Path(f"{stem}_parts_{level}.png" if level else f"{stem}_seg.png")
        channel = read_png(path, "RGB").getchannel("B")
        blue = np.asarray(channel)
        if above is not None and blue.shape != above.shape:
            raise InputError(f"{path} has the size {blue.shape}, unlike its image's {above.shape}.")
        # Instance k has the k-th lowest blue value, so one hidden instance would shift the names.
        regions, names = regions_of(channel), levels[level]
        if sorted(names) != list(range(1, len(regions) + 1)):
            lost = "Levels of parts" if level else "Images"
            place = f"{path} ({len(regions)} regions, {len(names)} lines)"
            remarks.add(f"{lost} are left out, as their regions and lines do not match", place)
            if not level:
                return None
            regions = {}
        covers = best_covers(blue, above).tolist() if above is not None else [0] * 256
        first = len(instances)
        for number, (value, region) in enumerate(regions.items(), 1):
            sense, name = names[number]
            instances.append(Instance(name, *region, level, positions.get(covers[value]), sense))
        above, positions = blue, {value: at for at, value in enumerate(regions, first)}
    return Picture(stem.name, "", (blue.shape[0], blue.shape[1]), instances)
