"""The quick pass before every run, and the thorough one of ``check``."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from mmengine import Config

from mmvisreason.checks.annotations import check_meaning, check_objects
from mmvisreason.checks.images import Seen, report_scan, scan
from mmvisreason.checks.model import check_mask_loading, check_widths
from mmvisreason.checks.splits import check_against_training, check_overlap, check_scoring
from mmvisreason.datasets import CocoDataset
from mmvisreason.launch.group import on_main

QUICK_IMAGES = 5_000  # Of each training set. Every image that is scored is looked at.


def unwrapped(dataset: Any) -> list[Any]:
    """Return the data sets inside any wrappers."""
    if hasattr(dataset, "datasets"):
        return [inner for part in dataset.datasets for inner in unwrapped(part)]
    inner = getattr(dataset, "wrapped", None) or getattr(dataset, "dataset", None)
    return [dataset] if inner is None else unwrapped(inner)


def check_config(cfg: Config, *, training: bool) -> None:
    """Report what the config alone shows."""
    check_widths(cfg)
    if training:
        check_mask_loading(cfg)


def check_data(cfg: Config, datasets: Mapping[str, Any], *, thorough: bool = False) -> None:
    """Report what is wrong with the splits' data sets, and between them. All ranks call it."""
    parts = {split: unwrapped(dataset) for split, dataset in datasets.items()}
    seen: dict[str, list[Seen]] = {split: [] for split in parts}
    for split, dataset in [(name, part) for name in parts for part in parts[name]]:
        if isinstance(dataset, CocoDataset):
            check_meaning(dataset.file)
            if thorough:
                check_objects(dataset)
            if split != "train":
                check_scoring(cfg, split, dataset)
        step = 1 if thorough or split != "train" else -(-len(dataset) // QUICK_IMAGES)
        images = on_main(partial(scan, dataset, range(0, len(dataset), step), thorough=thorough))
        report_scan(dataset, images)
        seen[split] += images.values()
    for split in [split for split in parts if split != "train" and "train" in parts]:
        check_against_training(cfg, split, parts)
        first = parts[split][0]
        check_overlap(first.ann_file or first.data_root, seen["train"], seen[split])


def check_run(runner: Any, splits: Sequence[str]) -> None:
    """Make the quick pass over a runner's config and data."""
    check_config(runner.cfg, training="train" in splits)
    check_data(runner.cfg, {s: getattr(runner, f"{s}_dataloader").dataset for s in splits})
