"""Convert Visual Genome: its synsets are the classes."""

import os
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from pathlib import Path

import numpy as np

from mmvisreason.errors import InputError
from mmvisreason.prepare.genome_files import ImageData, Objects, Relationships, read_entries
from mmvisreason.prepare.lists import (
    counted_classes,
    genome_classes,
    groups_in,
    read_lines,
    read_splits,
)
from mmvisreason.prepare.output import SPLITS, Output, Relations
from mmvisreason.prepare.parallel import in_parallel
from mmvisreason.prepare.pictures import ABSENT, Instance, Picture, Remarks, Size, stored_size

_CORRUPT = {1592, 1722, 4616, 4617}
_SPLIT_SIZES = (100_000, 4_077, 4_000)
_PREDICATES = 10
_FOLDERS = [Path(a, b) for a in ("", "images", "images2") for b in ("VG_100K", "VG_100K_2", "")]


def _drawn_splits(ids: Collection[int]) -> list[list[int]]:
    """Split at random, alike on every machine: NumPy never changes ``RandomState``'s stream."""
    order = np.random.RandomState(0).permutation(sorted(ids))
    ends = np.cumsum(_SPLIT_SIZES[:-1]) * len(ids) / sum(_SPLIT_SIZES)
    return [sorted(part.tolist()) for part in np.split(order, ends.round().astype(int))]


def _file_names(source: Path, images: Mapping[int, ImageData]) -> dict[int, str]:
    """Find each image in the folder that its URL names, or wherever the user has merged it."""
    folders = [folder for folder in _FOLDERS if (source / folder).is_dir()]
    listings = {folder.as_posix(): set(os.listdir(source / folder)) for folder in folders}  # noqa: PTH208
    names = {}
    for image, record in images.items():
        name = f"{image}.jpg"
        stated = "VG_100K_2" if "/VG_100K_2/" in record.url else "VG_100K"
        found = [folder for folder, files in listings.items() if name in files]
        folder = min(found, key=lambda at: not at.endswith(stated), default=stated)
        names[image] = f"{folder}/{name}".removeprefix("./")
    return names


def _header(path: str) -> tuple[Size, bool] | OSError:
    try:
        return stored_size(Path(path))
    except OSError as error:
        return error


def _pictures(
    source: Path, images: Mapping[int, ImageData], workers: int | None, remarks: Remarks
) -> Iterator[Picture]:
    """Yield the usable images, with the size that they load at and no instances yet."""
    names = _file_names(source, images)
    paths = [f"{source}/{name}" for name in names.values()]
    headers = in_parallel(_header, paths, workers, "sizes")
    for (image, record), path, header in zip(images.items(), paths, headers, strict=True):
        size = (record.height, record.width)
        if isinstance(header, FileNotFoundError) and image not in _CORRUPT:
            remarks.add(ABSENT, path)
        elif isinstance(header, OSError) or image in _CORRUPT:
            remarks.add("Images are left out, as they are corrupt", path)
            continue
        elif header[1] and header[0][::-1] != size:
            remarks.add("Images are left out, as their boxes may ignore EXIF rotation", path)
            continue
        elif not header[1] and header[0] != size:
            remarks.add("Images have another size than recorded, and the file's is used", path)
            size = header[0]
        yield Picture(image, names[image], size, [], coco_id=record.coco_id)


def _fill(picture: Picture, entry: Objects, remarks: Remarks) -> None:
    """Add an instance for each synset of each object, clipped to the image."""
    height, width = picture.size
    for position, box in enumerate(entry.objects):
        x, y = max(box.x, 0), max(box.y, 0)
        across, down = min(box.x + box.w, width) - x, min(box.y + box.h, height) - y
        if across <= 0 or down <= 0:
            place = f"image {picture.id}, objects[{position}]"
            remarks.add("Boxes are left out, as they are empty or outside their image", place)
            continue
        for synset in dict.fromkeys(box.synsets or ()):
            instance = Instance(sys.intern(synset), (x, y, across, down), across * down)
            picture.instances.append(instance)


def _plain(predicate: str) -> str:
    return " ".join(predicate.lower().split())


def _relations(source: Path, images: Collection[int | str], classes: Collection[str]) -> Relations:
    """Count the commonest predicates between classes in ``images``, under their first alias."""
    aliases: dict[str, str] = {}
    if (path := source / "relationship_alias.txt").exists():
        for _, line in read_lines(path):
            group = [name for name in map(_plain, line.split(",")) if name]
            for name in group:
                aliases.setdefault(name, aliases.get(group[0], group[0]))
    written = Counter(
        (subject, item.predicate, object)
        for image, entry in read_entries(source / "relationships.json", Relationships).items()
        if image in images
        for item in entry.relationships
        for subject, object in product(
            dict.fromkeys(item.subject.synsets or ()), dict.fromkeys(item.object.synsets or ())
        )
    )
    counts: Relations = Counter()
    totals: Counter[str] = Counter()
    for (subject, predicate, object), count in written.items():
        if subject in classes and object in classes and (predicate := _plain(predicate)):
            predicate = aliases.get(predicate, predicate)
            counts[subject, predicate, object] += count
            totals[predicate] += count
    best = sorted(totals, key=lambda predicate: (-totals[predicate], predicate))[:_PREDICATES]
    return Counter({key: counts[key] for key in sorted(counts) if key[1] in best})


def prepare_genome(
    source: Path,
    out: Path,
    *,
    lists: Path | None = None,
    min_count: int = 5,
    workers: int | None = None,
) -> list[str]:
    """Do what ``mmvisreason prepare vg`` does, and return the lines that it prints."""
    for name in ("image_data.json", "objects.json"):
        if not (source / name).is_file():
            raise InputError(f"{source} has no {name}. Unpack it there, beside VG_100K.")
    class_files, split_files = groups_in(lists, ["synsets.txt"], [f"{s}.txt" for s in SPLITS])
    classes = genome_classes(class_files[0], min_count) if class_files else None
    images, remarks = read_entries(source / "image_data.json", ImageData), Remarks()
    if split_files:
        by_stem = {str(image): image for image in images}
        parts = read_splits(split_files, by_stem.get, images, "the images of image_data.json")
    else:
        parts = _drawn_splits(images)
    drawn = [] if split_files else [f"{split}.txt" for split in SPLITS]
    output = Output(out, dict(train=source, val=source), drawn)

    listed = {image: images[image] for part in parts for image in part}
    remarks.add("Images are left out, as no list has them", *sorted(images.keys() - listed.keys()))
    pictures = {picture.id: picture for picture in _pictures(source, listed, workers, remarks)}
    print("Reading objects.json", file=sys.stderr)
    for image, entry in read_entries(source / "objects.json", Objects).items():
        if image in pictures:
            _fill(pictures[image], entry, remarks)
        elif image not in images:
            remarks.add("Images of objects.json are left out, as image_data.json lacks them", image)
    splits = {
        split: [pictures[image] for image in sorted(part) if image in pictures]
        for split, part in zip(SPLITS, parts, strict=True)
    }
    classes = counted_classes(splits["train"], min_count) if classes is None else classes
    ids = {name: number for number, name in enumerate(classes, 1)}
    relations: Relations = Counter()
    if (path := source / "relationships.json").exists():
        print("Reading relationships.json", file=sys.stderr)
        relations = _relations(source, {picture.id for picture in splits["train"]}, ids)
    else:
        remarks.add("Files are absent, so the knowledge graph will have no predicates", path)
    lines = output.write(splits, ids, relations, remarks)
    if not split_files:
        for split, part in zip(SPLITS, parts, strict=True):
            output.write_list(f"{split}.txt", part)
    return lines
