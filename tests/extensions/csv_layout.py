"""A data layout of one's own, whole: `train.csv` and `val.csv` list the boxes in `photos/`."""

import csv

from PIL import Image

from mmvisreason.datasets.layouts import LAYOUTS, Layout, Split


def find(root, split):
    table = root / f"{split}.csv"
    return Split(table, images=root / "photos") if table.is_file() else None


def to_coco(table):
    rows = list(csv.reader(table.read_text().splitlines()))  # File, class, x, y, width, height.
    sizes = {row[0]: Image.open(table.parent / "photos" / row[0]).size for row in rows}
    return dict(
        images=[dict(id=f, file_name=f, width=w, height=h) for f, (w, h) in sizes.items()],
        categories=[dict(id=name, name=name) for name in {row[1] for row in rows}],
        annotations=[dict(image_id=f, category_id=name, bbox=box) for f, name, *box in rows],
    )


LAYOUTS["csv"] = Layout("objects", "{split}.csv beside photos/", find, to_coco)
