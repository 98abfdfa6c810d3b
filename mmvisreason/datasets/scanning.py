"""Look through a data set's images: at the headers before a run, at every pixel in ``check``."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from PIL import Image

from mmvisreason.datasets.skipping import (
    SkipsBadImages,
    annotated_size,
    color_type_of,
    report_images,
)
from mmvisreason.images import (
    IGNORE_EXIF,
    MAX_PIXELS,
    MIRRORED_OR_TURNED,
    QUARTER_TURNS,
    BadImage,
    find_fault,
    orientation,
)
from mmvisreason.launch.device import cores_per_rank
from mmvisreason.launch.group import on_main
from mmvisreason.problems import warn

_Job = tuple[str, tuple[int, int] | None]  # A path, and the annotated height and width.

_LOADERS = ("LoadImage", "LoadImageFromFile")
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}
_TAIL = 4096  # Bytes. Some programs pad a file.
_CHUNK = 64
QUICK_IMAGES = 5_000  # Of each training set. Every image that is scored is looked at.
_THREADS = 16  # They mostly wait for a file server.


class Seen(NamedTuple):
    """One image. ``turned`` is whether its EXIF tag changes what the pipeline decodes."""

    path: str
    fault: BadImage | None
    turned: bool
    digest: bytes = b""
    complaint: str = ""


def _header(job: _Job, color_type: str) -> tuple[bool, bool]:
    """Return whether an image seems sound from its two ends, and whether it is ``turned``."""
    path, annotated = job
    follows_exif = color_type in ("color", "grayscale")
    # Pillow's parsers fail in many ways, and the decoder has the last word on such a file.
    with suppress(Exception), Path(path).open("rb") as file, Image.open(file) as image:
        tag = orientation(image) if follows_exif else None
        size = image.size if tag in QUARTER_TURNS else image.size[::-1]
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
        whole = _ENDINGS.get(image.format or "", b"") in file.read()
        fits = annotated in (None, size) and image.width * image.height <= MAX_PIXELS
        return whole and fits, tag in MIRRORED_OR_TURNED
    return False, False


def _glance(color_type: str, jobs: Sequence[_Job]) -> list[Seen]:
    headers = ((job, *_header(job, color_type)) for job in jobs)
    return [
        Seen(job[0], None if sound else find_fault(*job, color_type), turned)
        for job, sound, turned in headers
    ]


@contextmanager
def _decoder_output() -> Iterator[IO[bytes]]:
    """Capture standard error, the only place where libjpeg tells of a picture that it patched."""
    with tempfile.TemporaryFile(buffering=0) as file, os.fdopen(os.dup(2)) as original:
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(original.fileno(), 2)


def _decode(color_type: str, jobs: Sequence[_Job]) -> list[Seen]:
    seen = []
    with _decoder_output() as output:
        for job in jobs:
            start, fault = output.tell(), find_fault(*job, color_type)
            output.seek(start)
            said = output.read().decode(errors="replace").strip()
            digest = b"" if fault else hashlib.sha256(Path(job[0]).read_bytes()).digest()
            complaint = said if said.startswith("Corrupt JPEG") and not fault else ""
            seen.append(Seen(job[0], fault, _header(job, color_type)[1], digest, complaint))
    return seen


def _scan(dataset: Any, indices: Sequence[int], *, thorough: bool) -> dict[int, Seen]:
    """Examine the images at ``indices``, if they are local files that the pipeline decodes."""
    decodes = any(type(step).__name__ in _LOADERS for step in dataset.pipeline.transforms)
    if not decodes or "://" in dataset.get_data_info(0).get("img_path", "://"):
        return {}
    records = map(dataset.get_data_info, indices)
    jobs = [(record["img_path"], annotated_size(record)) for record in records]
    chunks = [jobs[start : start + _CHUNK] for start in range(0, len(jobs), _CHUNK)]
    work = partial(_decode if thorough else _glance, color_type_of(dataset))
    processes = min(cores_per_rank(), len(chunks))
    with ProcessPoolExecutor(processes) if thorough else ThreadPoolExecutor(_THREADS) as pool:
        seen = [image for chunk in pool.map(work, chunks) for image in chunk]
    return dict(zip(indices, seen, strict=True))


def _report(dataset: Any, seen: dict[int, Seen]) -> None:
    """Report what ``_scan`` found."""
    source = dataset.ann_file or dataset.data_root
    faults = {index: image.fault for index, image in seen.items() if image.fault}
    if misfits := [fault for fault in faults.values() if not fault.damaged]:
        report_images(dataset, misfits)
    damaged = {index: fault for index, fault in faults.items() if fault.damaged}
    if isinstance(dataset, SkipsBadImages):
        dataset.set_aside(damaged)
    elif damaged:
        report_images(dataset, list(damaged.values()))
    if patched := [
        f"{image.path} ({image.complaint})" for image in seen.values() if image.complaint
    ]:
        what = f"{len(patched)} images decode, but may show damage"
        warn(source, what, "Look at them, and replace them if so", patched)
    turned = [image.path for image in seen.values() if image.turned and not image.fault]
    if turned and annotated_size(dataset.get_data_info(0)):
        what = f"{len(turned)} images are turned or mirrored as their EXIF orientation says"
        warn(source, what, f"Sizes cannot show whether the boxes are too. {IGNORE_EXIF}", turned)


def _compare(training: Sequence[Seen], scored: Sequence[Seen], source: object) -> None:
    """Warn of scored images that are trained on: the same files or, with digests, equal ones."""

    def identity(image: Seen) -> bytes | str:
        return image.digest or os.path.abspath(image.path)  # noqa: PTH100

    known = {identity(image): image.path for image in training}
    twins = [(image.path, known[key]) for image in scored if (key := identity(image)) in known]
    if twins:
        places = (own if own == twin else f"{own} equals {twin}" for own, twin in twins)
        what = f"{len(twins)} of its images are also trained on"
        warn(source, what, "The score will be too high. Keep each image in one split", places)


def unwrapped(dataset: Any) -> list[Any]:
    """Return the data sets inside any wrappers."""
    inner = getattr(dataset, "datasets", None) or [getattr(dataset, "dataset", None)]
    return [dataset] if inner[0] is None else [own for part in inner for own in unwrapped(part)]


def check_images(datasets: Mapping[str, Sequence[Any]], *, thorough: bool) -> None:
    """Report what is wrong with each split's images, and between the splits. All ranks call it."""
    seen: dict[str, list[Seen]] = {split: [] for split in datasets}
    for split, dataset in [(name, own) for name in datasets for own in datasets[name]]:
        step = 1 if thorough or split != "train" else -(-len(dataset) // QUICK_IMAGES)
        images = on_main(partial(_scan, dataset, range(0, len(dataset), step), thorough=thorough))
        _report(dataset, images)
        seen[split] += images.values()
    decodings = {split: sorted(set(map(color_type_of, own))) for split, own in datasets.items()}
    for split in [split for split in datasets if split != "train" and "train" in datasets]:
        source = datasets[split][0].ann_file or datasets[split][0].data_root
        _compare(seen["train"], seen[split], source)
        if decodings[split] != decodings["train"]:
            what = (
                f"train decodes images as {decodings['train']}, and {split} as {decodings[split]}"
            )
            warn(source, what, "Give both the same `color_type`, unless their files differ")
