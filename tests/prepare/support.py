"""Small releases in each format, and plain ways to read what the converters write."""

import json

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from mmvisreason.cli import main

SIZE = (24, 32)


def prepare(job, source, out, *flags):
    """Run the command, keeping every class. Return its exit status."""
    arguments = [job, source, "--out", out, "--min-count", 1, "--workers", 1, *flags]
    return main(["prepare", *map(str, arguments)])


def converted(out, split="train"):
    """A written file, whose annotations also carry their class's name."""
    document = json.loads((out / f"annotations/instances_{split}.json").read_bytes())
    names = {category["id"]: category["name"] for category in document["categories"]}
    for item in document["annotations"]:
        item["name"] = names[item["category_id"]]
    return document


def boxes(out, split="train"):
    return [(item["name"], item["bbox"]) for item in converted(out, split)["annotations"]]


def remarks(out):
    return (out / "annotations/remarks.txt").read_text()


def pixels_of(item):
    return coco_mask.decode(item["segmentation"]).astype(bool)


def tight_box(mask):
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return [columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0]]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def photograph(path, size=SIZE, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(path, np.full((*size, 3), 128, np.uint8), exif=exif)


def painted(*layers):
    """A map on which each (value, x, y, width, height) covers those before it."""
    canvas = np.zeros(SIZE, np.uint8)
    for value, x, y, width, height in layers:
        canvas[y : y + height, x : x + width] = value
    return canvas


def write_2016(stem, lines, *levels):
    """`levels` are the blue channels. All instances share red and green, as `car` and `cars` do."""
    photograph(stem.with_suffix(".jpg"))
    stem.with_name(f"{stem.name}_atr.txt").write_text("\n".join(lines), encoding="latin-1")
    for level, blue in enumerate(levels):
        ending = f"parts_{level}" if level else "seg"
        pixels = np.dstack([(blue > 0) * 10, (blue > 0) * 145, blue]).astype(np.uint8)
        save(stem.with_name(f"{stem.name}_{ending}.png"), pixels)


def line(number, name, level=0):
    return f'{number:03} # {level} # 0 # {name} # {name} # ""'


def one_object(root, path, name="car"):
    write_2016(root / "images" / path, [line(1, name)], painted((255, 1, 2, 3, 4)))
