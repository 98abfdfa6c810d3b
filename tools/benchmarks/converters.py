"""Time `mmvisreason prepare` in CPU seconds, with one worker, by turns with its peers.

    python -m tools.benchmarks.converters ADE20K_2021_17_01

The first images of that release are also rewritten in the other two layouts. The challenge's peer
is mmdet's converter; the others have none, so theirs is the usual loop over instances. Visual
Genome and the graph's input are generated.
"""

import argparse
import contextlib
import io
import json
import os
import runpy
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mmengine.utils
import msgspec
import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from mmvisreason.prepare import prepare_ade, prepare_genome, prepare_graph

_CHALLENGE_COPIES = 10  # Its images are a tenth of the size.


def cpu_seconds(job: Callable[[], object]) -> float:
    before = sum(os.times()[:4])
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        job()
    return sum(os.times()[:4]) - before


def put(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(
            content.encode() if isinstance(content, str) else msgspec.json.encode(content)
        )


def write_releases(files: list[Path], folder: Path) -> None:
    new, old = folder / "2021/images/ADE/training", folder / "2016/images/training"
    challenge = folder / "challenge"
    for number, file in enumerate(files):
        shutil.copytree(file.with_suffix(""), new / file.stem)
        shutil.copy(file, new)
        old.mkdir(parents=True, exist_ok=True)
        levels = [
            file.with_name(f"{file.stem}_seg.png"),
            *sorted(file.parent.glob(f"{file.stem}_parts*")),
        ]
        lines = [
            f"{k} # {level} # 0 # a # a # "
            for level, png in enumerate(levels)
            for k in range(1, np.count_nonzero(np.unique(read(shutil.copy(png, old))[..., 2])) + 1)
        ]
        put(old / f"{file.stem}_atr.txt", "\n".join(lines))
        small = np.array(Image.open(levels[0]).resize((683, 512), Image.Resampling.NEAREST))[..., 2]
        for copy in range(_CHALLENGE_COPIES):
            stem = f"ADE_train_{number:04}{copy:04}"
            put(challenge / f"images/training/{stem}.jpg", np.dstack([small] * 3))
            labels = np.dstack([small % 100 + (small > 0), small, 0 * small])
            put(challenge / f"annotations_instance/training/{stem}.png", labels)
    (challenge / "images/validation").mkdir()
    put(
        challenge / "imgCatIds.json",
        dict(categories=[dict(id=n, name=f"c{n}") for n in range(1, 101)]),
    )
    put(
        challenge / "categoryMapping.txt",
        "\n".join(["-", *(f"{n} {n + 9} 0" for n in range(1, 101))]),
    )


def read(path: str | Path) -> np.ndarray:
    return np.array(Image.open(path))


def masks_2021(folder: Path) -> Iterator[np.ndarray]:
    for file in folder.rglob("*.json"):
        for record in json.loads(file.read_text("latin-1"))["annotation"]["object"]:
            yield read(file.parent / record["instance_mask"]) == 255


def masks_2016(folder: Path) -> Iterator[np.ndarray]:
    for file in folder.rglob("*.png"):
        blue = read(file)[..., 2].copy()
        yield from (blue == value for value in np.unique(blue) if value)


def usual_loop(masks: Callable[[Path], Iterator[np.ndarray]], folder: Path) -> None:
    for mask in masks(folder):
        rle = coco_mask.encode(np.asfortranarray(mask))
        coco_mask.toBbox(rle), coco_mask.area(rle)


def mmdets_converter() -> Callable[[Path], None]:
    def save_json(data: Any, path: Path) -> None:  # All that it uses of panopticapi.
        path.write_text(json.dumps(data))

    stand_in: Any = SimpleNamespace(IdGenerator=None, save_json=save_json)
    sys.modules["panopticapi"] = sys.modules["panopticapi.utils"] = stand_in
    script = distribution("mmdet").locate_file("mmdet/.mim/tools/dataset_converters/ade20k2coco.py")
    mmengine.utils.ProgressBar = partial(mmengine.utils.ProgressBar, file=io.StringIO())
    return runpy.run_path(str(script))["prepare_instance_annotations"]


def time_ade(release: Path, folder: Path, images: int, rounds: int) -> None:
    files = sorted(release.rglob("ADE_*.json"))[:images]
    write_releases(files, folder)
    peers: dict[str, Callable[[Path], None]] = {
        "2021": partial(usual_loop, masks_2021),
        "2016": partial(usual_loop, masks_2016),
        "challenge": mmdets_converter(),
    }
    for name, peer in peers.items():
        ours = partial(prepare_ade, folder / name, folder / f"{name}.out", min_count=1, workers=1)
        turns = [
            (cpu_seconds(ours), cpu_seconds(partial(peer, folder / name))) for _ in range(rounds)
        ]
        count = len(files) * (_CHALLENGE_COPIES if name == "challenge" else 1)
        own, other = (1000 * statistics.median(side) / count for side in zip(*turns, strict=True))
        print(f"ADE20K {name}: {own:.1f} ms an image; the peer {other:.1f} ms, {other / own:.1f}×")
    results = (
        "challenge.out/annotations/instances_train.json",
        "challenge/ade20k_instance_train.json",
    )
    keys = ("image_id", "category_id", "bbox", "area", "segmentation")
    first, second = (
        [
            [item[key] for key in keys]
            for item in json.loads((folder / name).read_bytes())["annotations"]
        ]
        for name in results
    )
    print(f"The challenge's {len(first)} annotations equal mmdet's: {first == second}")


def time_genome(folder: Path, images: int) -> None:
    """An image has 23 objects and 21 relationships, of 4,000 synsets with Zipf's frequencies."""
    rng = np.random.default_rng(0)
    put(folder / "one.jpg", np.zeros((600, 800, 3), np.uint8))
    (folder / "VG_100K").mkdir()
    objects, relationships = [], []
    for image in range(images):
        (folder / f"VG_100K/{image}.jpg").symlink_to("../one.jpg")
        things = [
            dict(object_id=n, x=n % 500, y=9, w=90, h=80, names=["a"], synsets=[f"w{n}.n.01"])
            for n in (rng.zipf(1.2, 23) % 4000).tolist()
        ]
        facts = [
            dict(predicate=f"p{n}", subject=things[at], object=things[at + 1], synsets=[])
            for at, n in enumerate((rng.zipf(1.5, 21) % 1000).tolist())
        ]
        objects.append(dict(image_id=image, objects=things))
        relationships.append(dict(image_id=image, relationships=facts))
    put(
        folder / "image_data.json", [dict(image_id=n, width=800, height=600) for n in range(images)]
    )
    put(folder / "objects.json", objects)
    put(folder / "relationships.json", relationships)
    del objects, relationships
    seconds = cpu_seconds(partial(prepare_genome, folder, folder / "out", workers=1))
    print(f"Visual Genome, {images} images: {seconds:.1f} s")
    files = [folder / "out/annotations/instances_train.json"]
    print(f"Its graph: {cpu_seconds(partial(prepare_graph, files, folder / 'graph.json')):.1f} s")


def time_coco_graph(folder: Path) -> None:
    """The counts of train2017, with polygons of 30 points."""
    rng, polygon = np.random.default_rng(0), msgspec.Raw(json.dumps([[123.45] * 60]))
    drawn = zip(
        rng.integers(118_287, size=860_001).tolist(),
        (rng.zipf(1.3, 860_001) % 80).tolist(),
        strict=True,
    )
    shape = dict(bbox=[1.5, 2.5, 30.5, 40.5], area=700.5, iscrowd=0, segmentation=polygon)
    document = dict(
        images=[dict(id=n, width=640, height=480, file_name=f"{n}.jpg") for n in range(118_287)],
        categories=[dict(id=n, name=f"c{n}") for n in range(80)],
        annotations=[
            dict(shape, id=n, image_id=i, category_id=c) for n, (i, c) in enumerate(drawn)
        ],
    )
    put(path := folder / "coco.json", document)
    del document
    job = partial(prepare_graph, [path], folder / "coco_graph.json")
    first, again = cpu_seconds(job), cpu_seconds(job)
    size = path.stat().st_size / 1e6
    print(
        f"Graph at COCO's size, {size:.0f} MB: {first:.1f} s; {again:.1f} s once the file is loaded"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="ADE20K_2021_17_01, or part of it")
    parser.add_argument("--images", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--genome-images", type=int, default=108_077)
    parser.add_argument("--ade-only", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        time_ade(args.release, Path(folder), args.images, args.rounds)
        if not args.ade_only:
            time_genome(Path(folder, "genome"), args.genome_images)
            time_coco_graph(Path(folder))


if __name__ == "__main__":
    main()
