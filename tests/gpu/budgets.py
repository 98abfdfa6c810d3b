"""The most launches and host waits that one bf16 training step may have on the simulated GPU."""

BUDGETS = {
    # The narrow models of families.py, on two images.
    "faster_rcnn_rla": (1340, 4),
    "mask_rcnn_rla": (1650, 7),
    "faster_rcnn_aognet": (1760, 4),
    "mask_rcnn_aognet": (2270, 7),
    "retinanet": (1620, 58),
    "ivr_head": (2820, 7),
    "ivr_regions": (1540, 0),
    "classifier": (390, 2),
    "acnet": (660, 2),
    "vsram": (540, 2),
    "ram": (740, 1),
    # Shipped configs, on this many images. These tests are slow.
    ("faster_rcnn_rla50_coco", 2): (2380, 4),
    ("faster_rcnn_rla50_coco", 8): (2580, 10),
    ("mask_rcnn_rla50_coco", 2): (2770, 7),
    ("mask_rcnn_rla50_coco", 8): (2960, 13),
    ("faster_rcnn_ivr_r50_coco", 2): (3920, 7),
    ("faster_rcnn_ivr_r50_coco", 8): (4260, 19),
}
FULL_SIZE = [key for key in BUDGETS if isinstance(key, tuple)]


def assert_within_budget(name, counts):
    """Also print the counts by file, which `pytest -rP` shows."""
    (launches, waits), total = BUDGETS[name], counts.total
    print(f"{name}: {total.launches} launches, {total.waits} waits\n{counts.table()}")
    assert 0 < total.launches <= launches, f"{name} has {total.launches} launches"
    assert total.waits <= waits, counts.table("line", most="waits", rows=total.waits)
