"""The folder that ``--data-root`` reads: COCO-format files, and links to the images."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from mmvisreason.errors import InputError
from mmvisreason.files import replacing
from mmvisreason.knowledge.facts import FORMAT, Relation
from mmvisreason.prepare.pictures import Picture, Remarks

SPLITS = ("train", "val", "test")
_MARK = b'{"mmvisreason_format":'

Relations = Counter[tuple[str, str, str]]
"""How often the training images show each subject, predicate and object."""
_REMARKS = "remarks.txt"


class _Annotation(Struct, gc=False, omit_defaults=True):
    id: int
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float
    iscrowd: int
    segmentation: dict[str, Any] | None = None
    part_level: int | None = None
    parent_id: int | None = None


def _annotations(pictures: Sequence[Picture], ids: Mapping[str, int]) -> Iterator[_Annotation]:
    first = 1  # pycocotools takes the id 0 for "unmatched".
    for picture in pictures:
        kept = [at for at, item in enumerate(picture.instances) if item.name in ids]
        numbers: dict[int | None, int] = {at: number for number, at in enumerate(kept, first)}
        first += len(kept)
        for at in kept:
            item = picture.instances[at]
            shape = (item.bbox, item.area, 0, item.segmentation)
            family = (item.level, numbers.get(item.parent))
            yield _Annotation(numbers[at], picture.id, ids[item.name], *shape, *family)


def _image(picture: Picture) -> dict[str, Any]:
    height, width = picture.size
    record = dict(id=picture.id, file_name=picture.file_name, height=height, width=width)
    return record if picture.coco_id is None else record | dict(coco_id=picture.coco_id)


def _categories(ids: Mapping[str, int], training: Sequence[Picture]) -> list[dict[str, Any]]:
    """Give each class its commonest sense in the ``training`` images."""
    senses: dict[str, Counter] = defaultdict(Counter)
    hypernyms: dict[str, list[str]] = {}
    for picture in training:
        hypernyms |= picture.hypernyms
        for item in picture.instances:
            if item.sense:
                senses[item.name][item.sense] += 1
    categories: list[dict[str, Any]] = [dict(id=id, name=name) for name, id in ids.items()]
    for category in categories:
        for sense, _ in senses[category["name"]].most_common(1):
            category.update(wordnet_name=sense, hypernyms=hypernyms.get(sense, []))
    return categories


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK


class Output:
    """A folder to fill. Making one checks, before the long work, that nothing would be lost.

    Args:
        images: The folders that the file names of ``train`` and of ``val`` start from. Those of
            ``test`` start from ``val``'s.
        lists: The names that ``write_list`` will be given.
    """

    def __init__(self, folder: Path, images: Mapping[str, Path], lists: Sequence[str] = ()) -> None:
        self.annotations = folder / "annotations"
        self._files = {split: self.annotations / f"instances_{split}.json" for split in SPLITS}
        self._links = {folder / split: target.resolve() for split, target in images.items()}
        try:
            self.annotations.mkdir(parents=True, exist_ok=True)
            earlier = [path for path in self._files.values() if path.exists()]
            foreign = [path for path in earlier if not _is_ours(path)]
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder}: {error.strerror}. Pass another `--out`."
            ) from error
        texts = [self.annotations / name for name in ([] if earlier else [_REMARKS, *lists])]
        foreign += [path for path in texts if path.exists()]
        foreign += [
            link
            for link, target in self._links.items()
            if link.exists() and link.resolve() != target and not (earlier and link.is_symlink())
        ]
        if foreign:
            raise InputError(
                f"{foreign[0]} would be replaced, and `prepare` did not write it as it is. "
                "Move it, or pass another `--out`."
            )

    def write(
        self,
        splits: Mapping[str, Sequence[Picture]],
        ids: Mapping[str, int],
        relations: Relations,
        remarks: Remarks,
    ) -> list[str]:
        """Write the splits with the classes of ``ids``. Return lines that say what was done."""
        training = splits.get("train", [])
        filled = {split: pictures for split, pictures in splits.items() if pictures}
        names = (item.name for part in filled.values() for one in part for item in one.instances)
        if not any(name in ids for name in names):
            raise InputError(
                " ".join([f"None of the {len(ids)} classes has an instance.", *_summary(remarks)])
                + " Check the data and any `--lists`, or lower `--min-count`."
            )
        self._link()
        categories, lines = _categories(ids, training), [f"{len(ids)} classes"]
        known = [
            Relation(*key, n) for key, n in relations.items() if {key[0], key[2]} <= ids.keys()
        ]
        for split, path in self._files.items():
            if split not in filled:
                path.unlink(missing_ok=True)  # An earlier conversion's, with other classes.
                lines += [f"No {path}: that split has no images"] if split in splits else []
                continue
            pictures = filled[split]
            annotations = list(_annotations(pictures, ids))
            document = dict(
                mmvisreason_format=FORMAT,
                categories=categories,
                class_relations=known if split == "train" else [],
                images=list(map(_image, pictures)),
                annotations=annotations,
            )
            with replacing(path) as file:
                file.write(msgspec.json.encode(document))
            others = sum(len(picture.instances) for picture in pictures) - len(annotations)
            lines.append(
                f"{path}: {len(pictures)} images, {len(annotations)} instances "
                f"({others} more are of no class)"
            )
        rows = [f"{reason}: {at}" for reason, places in remarks.places.items() for at in places]
        report = self.write_list(_REMARKS, rows)
        return [*lines, *_summary(remarks), *([f"{report} lists them all."] if rows else [])]

    def write_list(self, name: str, entries: Sequence[object]) -> Path:
        """Write a text file of one entry a line, beside the annotations."""
        with replacing(self.annotations / name) as file:
            file.write("".join(f"{entry}\n" for entry in entries).encode(errors="replace"))
        return self.annotations / name

    def _link(self) -> None:
        for link, target in self._links.items():
            if link.resolve() == target:
                continue
            try:
                link.unlink(missing_ok=True)
                # Relative, so that it holds where a container mounts both folders elsewhere.
                link.symlink_to(os.path.relpath(target, link.parent.resolve()), True)
            except OSError as error:
                raise InputError(
                    f"Cannot link {link} to {target}: {error.strerror}. Pass an `--out` on a "
                    "file system with symbolic links."
                ) from error


def _summary(remarks: Remarks) -> list[str]:
    return [
        f"{reason}: {len(at)}, first {at[0].rstrip('.')}." for reason, at in remarks.places.items()
    ]
