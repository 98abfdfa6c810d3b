"""Where the training and the scored data disagree, with each other or with the score."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmengine import Config

from mmvisreason.checks.images import Seen
from mmvisreason.config.loading import as_list, type_name, walk
from mmvisreason.datasets import CocoDataset
from mmvisreason.datasets.skipping import color_type_of
from mmvisreason.problems import fault, warn

# Steps whose effect a detector does not undo in its predictions.
_MOVING = ("RandomFlip", "RandomCrop", "RandomAffine", "RandomShift", "Expand", "MinIoURandomCrop")


def class_counts(datasets: Sequence[Any]) -> Counter[str]:
    """Count the objects that are trained on or scored, or the images, of each class."""
    counts: Counter[str] = Counter()
    for dataset in datasets:
        if isinstance(dataset, CocoDataset):
            labels = dataset.labels[dataset.usable & ~dataset.file.crowd]
        else:
            labels = np.hstack(list(map(dataset.get_cat_ids, range(len(dataset)))))
        counts.update(dict(zip(dataset.metainfo["classes"], np.bincount(labels).tolist())))  # noqa: B905
    return counts


def check_scoring(cfg: Config, split: str, dataset: Any) -> None:
    """Report what would make a COCO score mean less than it seems to."""
    metrics = [m for m in as_list(cfg[f"{split}_evaluator"]) if type_name(m) == "CocoMetric"]
    if not metrics:
        return
    key, file = f"{split}_dataloader.dataset.pipeline", dataset.file
    steps = cfg[f"{split}_dataloader"].dataset.get("pipeline", ())
    if moving := [type_name(s) for s in steps if type_name(s) in _MOVING and s.get("prob") != 0]:
        what = f"{key} has {', '.join(moving)}, so detections would not lie where the truth does"
        fault(cfg.filename, what, "Keep augmentation to the training pipeline")
    limit = min(metric.get("max_detections", 100) for metric in metrics)
    file.warn_of_limit(limit, f"Raise `{split}_evaluator.max_detections`")
    counts = np.bincount(file.image_of[dataset.usable & ~file.crowd])
    for path, node in walk(cfg.model.get("test_cfg"), "model.test_cfg"):
        if path.endswith(("test_cfg", ".rcnn")) and (kept := node.get("max_per_img", 0)) > 0:
            full = np.flatnonzero(counts > kept).tolist()
            what = f"{len(full)} images have more objects than the {kept} that the model returns"
            places = [f"{file.image_name(image)} has {counts[image]}" for image in full]
            if full:
                warn(file.path, what, f"Raise `{path}.max_per_img`", places)


def check_against_training(cfg: Config, split: str, datasets: Mapping[str, Sequence[Any]]) -> None:
    """Compare the classes that occur, and the decoding."""
    training, scored = datasets["train"], datasets[split]
    decodings = [
        sorted({color_type_of(dataset) for dataset in sets}) for sets in (training, scored)
    ]
    if decodings[0] != decodings[1]:
        what = f"train decodes images as {decodings[0]}, and {split} as {decodings[1]}"
        warn(cfg.filename, what, "Give both the same `color_type`, unless their files differ")
    if isinstance(scored[0], CocoDataset):  # A classifier's training data has every class.
        trained = class_counts(training)
        if untrained := [name for name in +class_counts(scored) if not trained[name]]:
            what = f"{len(untrained)} classes that are scored have no object to train on"
            warn(scored[0].ann_file, what, "Expect them to lower the mean", map(repr, untrained))


def check_overlap(source: object, training: Sequence[Seen], scored: Sequence[Seen]) -> None:
    """Warn of scored images that are trained on: the same files or, with digests, equal ones."""

    def identity(image: Seen) -> bytes | str:
        return image.digest or os.path.abspath(image.path)  # noqa: PTH100

    known = {identity(image): image.path for image in training}
    twins = [(image.path, known[key]) for image in scored if (key := identity(image)) in known]
    if twins:
        places = (own if own == twin else f"{own} equals {twin}" for own, twin in twins)
        what = f"{len(twins)} of its images are also trained on"
        warn(source, what, "The score will be too high. Keep each image in one split", places)
