"""Time all that follows the network in a Mask R-CNN evaluation, against stock mmdet.

    python -m tools.benchmarks.scoring --truth data/coco/annotations/instances_val2017.json

The truth's images are repeated up to ``--images``. Each gets 100 detections scattered around its
objects, with 28×28 masks, which both sides paste, encode, gather, write and score, by turns.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import mmvisreason  # noqa: F401

# isort: split
import numpy as np
import torch
import torch.nn.functional as F
from mmdet.evaluation import CocoMetric as StockMetric
from mmdet.models import FCNMaskHead
from mmengine import ConfigDict
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

from mmvisreason.engine.scoring_loops import evaluate
from mmvisreason.evaluation import CocoMetric
from mmvisreason.files import write_json
from mmvisreason.launch.device import select_device
from mmvisreason.models.rcnn import mask_branch

_DETECTIONS = 100
_MASK_SIDE = 28


def repeated(truth: dict, count: int) -> dict:
    """Return ``truth`` with its annotated images repeated, under new ids."""
    objects: dict[int, list[dict]] = {}
    for item in truth["annotations"]:
        objects.setdefault(item["image_id"], []).append(item)
    sources = list(islice(cycle(i for i in truth["images"] if i["id"] in objects), count))
    annotations = [
        dict(item, image_id=n) for n, i in enumerate(sources, 1) for item in objects[i["id"]]
    ]
    return dict(
        categories=sorted(truth["categories"], key=lambda category: category["id"]),
        images=[dict(image, id=n) for n, image in enumerate(sources, 1)],
        annotations=[dict(item, id=n) for n, item in enumerate(annotations, 1)],
    )


def network_outputs(truth: dict, device: torch.device) -> Iterator[tuple[dict, InstanceData, Any]]:
    """Yield each image's meta data, detections and (100, 1, 28, 28) mask logits."""
    rng = np.random.default_rng(0)
    label_of = {category["id"]: label for label, category in enumerate(truth["categories"])}
    objects: dict[int, list[list[float]]] = {}
    for item in truth["annotations"]:
        objects.setdefault(item["image_id"], []).append(
            [*item["bbox"], label_of[item["category_id"]]]
        )
    radius = torch.linspace(-1, 1, _MASK_SIDE).square()
    blob = 6 * (0.8 - radius - radius[:, None])
    for image in truth["images"]:
        picked = rng.choice(objects[image["id"]], _DETECTIONS)
        corner, size = picked[:, :2], picked[:, 2:4] + 2
        corner = corner + size * rng.normal(0, 0.15, size.shape)
        size = size * rng.lognormal(0, 0.2, size.shape)
        boxes = np.hstack([corner, corner + size]).clip(0, [image["width"], image["height"]] * 2)
        wrong = rng.integers(len(label_of), size=_DETECTIONS)
        found = InstanceData(
            bboxes=torch.tensor(boxes, dtype=torch.float32),
            scores=torch.tensor(rng.random(_DETECTIONS), dtype=torch.float32),
            labels=torch.tensor(
                np.where(rng.random(_DETECTIONS) < 0.3, wrong, picked[:, 4])
            ).long(),
        )
        bumps = torch.tensor(rng.normal(0, 2, (_DETECTIONS, 1, 5, 5)), dtype=torch.float32)
        logits = blob + F.interpolate(bumps, _MASK_SIDE, mode="bilinear")
        meta = dict(
            img_id=image["id"], ori_shape=(image["height"], image["width"]), scale_factor=(1.0, 1.0)
        )
        yield meta, found.to(device), logits.to(device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--truth", type=Path, required=True)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    init_default_scope("mmdet")
    MMLogger.get_instance("scoring", log_level="ERROR")
    truth = repeated(json.loads(args.truth.read_text()), args.images)
    classes = [category["name"] for category in truth["categories"]]
    seconds: defaultdict[str, float] = defaultdict(float)

    @contextlib.contextmanager
    def timing(stage: str) -> Iterator[None]:
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            yield
        seconds[stage] += time.perf_counter() - start

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "truth.json")
        path.write_text(json.dumps(truth))
        with timing("mmdet: read the truth"):
            stock = StockMetric(str(path), ["bbox", "segm"], outfile_prefix=f"{scratch}/stock")
            stock.dataset_meta = dict(classes=classes)
        with timing("ours: read the truth"):
            ours = CocoMetric(["bbox", "segm"], outfile_prefix=f"{scratch}/ours")
            ours.dataset_meta = dict(classes=classes, ann_file=str(path))
        head = FCNMaskHead(num_convs=0, class_agnostic=True)
        cfg = ConfigDict(mask_thr_binary=0.5, mask_format="rle")
        for meta, found, logits in network_outputs(truth, select_device()):
            copy = found.clone()
            with timing("mmdet: paste and encode"):
                copy.masks = head._predict_by_feat_single(
                    logits, copy.bboxes, copy.labels, meta, cfg, True
                )
                stock.process({}, [dict(meta, pred_instances=copy.to_dict())])
            with timing("ours: paste and encode"):
                mask_branch.paste(found, logits[:, 0].sigmoid(), meta, cfg, rescale=True)
                ours.process({}, [dict(meta, pred_instances=found.to_dict())])
        with timing("ours: gather, write and score"):
            our_scores = evaluate(ours, args.images)
        with timing("mmdet: gather, write and score"):
            stock_scores = stock.evaluate(args.images)

    total = {
        side: sum(v for k, v in seconds.items() if k.startswith(side)) for side in ("mmdet", "ours")
    }
    report = dict(
        images=args.images,
        threads=torch.get_num_threads(),
        seconds=seconds,
        ratio=total["mmdet"] / total["ours"],
        scores={
            key: [stock_scores[key], our_scores[key]] for key in ("coco/bbox_mAP", "coco/segm_mAP")
        },
    )
    write_json(args.out / "scoring.json", report)
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
