"""The most launches and host waits that one bf16 training step may have on the simulated GPU."""

BUDGETS = {
    # The narrow models of families.py, on two images.
    "faster_rcnn_rla": (820, 1),
    "mask_rcnn_rla": (1090, 2),
    "faster_rcnn_aognet": (1190, 1),
    "mask_rcnn_aognet": (1650, 2),
    "retinanet": (1510, 58),
    "ivr_head": (1900, 2),
    "ivr_regions": (1180, 0),
    "classifier": (350, 2),
    "acnet": (620, 2),
    "vsram": (530, 2),
    "ram": (730, 1),
    # Shipped configs, on this many images. These tests are slow.
    ("faster_rcnn_rla50_coco", 2): (1400, 1),
    ("faster_rcnn_rla50_coco", 8): (1500, 1),
    ("mask_rcnn_rla50_coco", 2): (1600, 2),
    ("mask_rcnn_rla50_coco", 8): (1750, 2),
    ("faster_rcnn_ivr_r50_coco", 2): (2400, 2),
    ("faster_rcnn_ivr_r50_coco", 8): (2500, 2),
}
FULL_SIZE = [key for key in BUDGETS if isinstance(key, tuple)]


def assert_within_budget(name, counts):
    """Also print the counts by file, which `pytest -rP` shows."""
    (launches, waits), total = BUDGETS[name], counts.total
    print(f"{name}: {total.launches} launches, {total.waits} waits\n{counts.table()}")
    assert 0 < total.launches <= launches, f"{name} has {total.launches} launches"
    assert total.waits <= waits, counts.table("line", most="waits", rows=total.waits)
