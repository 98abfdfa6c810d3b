"""Convert any of ADE20K's three releases."""

import os
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mmvisreason.errors import InputError
from mmvisreason.knowledge.facts import PART_OF
from mmvisreason.prepare.ade2016 import read_2016
from mmvisreason.prepare.ade2021 import read_2021
from mmvisreason.prepare.ade_challenge import INSTANCES, challenge_classes, read_challenge
from mmvisreason.prepare.lists import ade_classes, counted_classes, groups_in, read_splits
from mmvisreason.prepare.output import Output
from mmvisreason.prepare.parallel import in_parallel
from mmvisreason.prepare.pictures import ABSENT, Picture, Remarks, stored_size
from mmvisreason.text import some

_FOLDERS = {"train": "training", "val": "validation"}
_STEM = re.compile(r"ADE_[a-z]+_\d+")
_LISTS = (("objectnames.txt", "objectcounts.txt"), ("mval.txt", "mtest.txt"))


def _find_images(source: Path) -> Path:
    """Return the folder with ``training`` and ``validation``, in a release or in its parent."""
    for roots in ([source], sorted(source.glob("*/"))):
        folders = [root / name for root in roots for name in ("images/ADE", "images")]
        found = [at for at in folders if any((at / name).is_dir() for name in _FOLDERS.values())]
        if len(found) > 1:
            raise InputError(f"{source} holds several releases: {some(map(str, found))}. Name one.")
        if found:
            return found[0]
    raise InputError(
        f"{source} has no images/training or images/ADE/training. Name an unpacked "
        "ADE20K_2016_07_26, ADE20K_2021_17_01 or ADEChallengeData2016."
    )


def _stems(folder: Path) -> dict[str, Path]:
    """Find every image that has any file, at any depth. Return its path without an ending."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}. Check the folder.")

    stems: dict[str, Path] = {}
    for place, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not _STEM.match(name)]  # An image's own masks.
        for stem in {found[0] for name in files if (found := _STEM.match(name))}:
            if stem in stems:
                raise InputError(f"{stem} is in {stems[stem].parent} and in {place}. Keep one.")
            stems[stem] = Path(place, stem)
    return dict(sorted(stems.items()))


def _matches(picture: Picture, photo: Path, remarks: Remarks) -> bool:
    """Tell whether the photograph loads at the annotated size, as training demands."""
    try:
        size, turned = stored_size(photo)
    except FileNotFoundError:
        remarks.add(ABSENT, photo)
        return True
    except OSError as error:
        raise InputError(f"{photo} is empty, damaged or no image.") from error
    if (loaded := size[::-1] if turned else size) != picture.size:
        place = f"{photo} ({loaded}, annotated as {picture.size})"
        remarks.add("Images are left out, as their size is not the annotated one", place)
    return loaded == picture.size


def _convert(
    read: Callable[..., Picture | None], folder: Path, skip_damaged: bool, stem: Path
) -> tuple[Picture | None, Remarks]:
    remarks, photo = Remarks(), Path(f"{stem}.jpg")
    try:
        picture = read(stem, remarks=remarks)
        if picture is None or not _matches(picture, photo, remarks):
            return None, remarks
    except InputError as error:
        if not skip_damaged:
            raise InputError(
                f"{error} Unpack the data again, or pass `--skip-damaged` to leave such images out."
            ) from error
        remarks.add("Images are left out, as a file is damaged", error)
        return None, remarks
    if nameless := [f"{stem}, at {item.bbox}" for item in picture.instances if not item.name]:
        remarks.add("Instances are left out, as they have no name", *nameless)
    picture.file_name = photo.relative_to(folder).as_posix()
    return picture, remarks


def prepare_ade(
    source: Path,
    out: Path,
    *,
    lists: Path | None = None,
    min_count: int = 5,
    parts: bool = True,
    skip_damaged: bool = False,
    workers: int | None = None,
) -> list[str]:
    """Do what ``mmvisreason prepare ade`` does, and return the lines that it prints."""
    images = _find_images(source)
    folders = {split: images / name for split, name in _FOLDERS.items() if (images / name).is_dir()}
    class_files, split_files = groups_in(lists, *_LISTS)
    ids: dict[str, int] | None = None
    read: Callable[..., Picture | None]
    if any((images.parent / name).is_dir() for name in (INSTANCES, "annotations/training")):
        if class_files:
            raise InputError(f"The challenge has its own 100 classes. Leave out {class_files[0]}.")
        names, ids = challenge_classes(images.parent)
        read = partial(read_challenge, names)
    else:
        read = partial(read_2021 if images.name == "ADE" else read_2016, parts=parts)
    classes = ade_classes(class_files[0], class_files[1], min_count) if class_files else None

    remarks = Remarks()
    stems = {split: _stems(folder) for split, folder in folders.items()}
    if split_files and (validation := stems.get("val")):
        halves = read_splits(split_files, str, validation, f"the images in {folders['val']}")
        for split, half in zip(("val", "test"), halves, strict=True):
            stems[split] = {stem: validation.pop(stem) for stem in sorted(half)}
        remarks.add("Validation images are left out, as no list has them", *validation.values())
    output = Output(out, folders)

    splits: dict[str, list[Picture]] = {split: [] for split in (*_FOLDERS, *stems)}
    for split, paths in stems.items():
        convert = partial(
            _convert, read, folders["val" if split == "test" else split], skip_damaged
        )
        for picture, own in in_parallel(convert, list(paths.values()), workers, split):
            splits[split] += [picture] if picture else []
            for reason, places in own.places.items():
                remarks.add(reason, *places)
    if ids is None:
        classes = counted_classes(splits["train"], min_count) if classes is None else classes
        ids = {name: number for number, name in enumerate(classes, 1)}
    relations = Counter(
        (item.name, PART_OF, picture.instances[item.parent].name)
        for picture in splits["train"]
        for item in picture.instances
        if item.parent is not None
    )
    return output.write(splits, ids, relations, remarks)
