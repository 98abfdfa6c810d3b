"""Point a detector's data sets and evaluators at COCO-format data, and settle the classes."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config

from mmvisreason.coco.annotations import CocoFile, read_coco
from mmvisreason.coco.classes import check_classes
from mmvisreason.config.classes import chosen_classes, set_class_count
from mmvisreason.config.loading import as_list, has_masks, type_name, walk
from mmvisreason.config.roots import is_inherited, stated_root
from mmvisreason.errors import InputError
from mmvisreason.evaluation import CocoMetric
from mmvisreason.text import format_table

_FOLDERS = {"train": ("train2017", "train"), "val": ("val2017", "val", "valid")}
# Arguments of mmdet's metric that make no difference to ours.
_WITHOUT_EFFECT = {"type", "_scope_", "classwise", "collect_device", "sort_categories"}


def _datasets(cfg: Config, splits: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yield each split's data sets, from inside any wrappers."""
    for split in splits:
        for path, node in walk(cfg[f"{split}_dataloader"].dataset, f"{split}_dataloader.dataset"):
            if "ann_file" in node:
                if type_name(node) != "CocoDataset":
                    raise InputError(
                        f"{path}.type is {node.get('type')!r}, but detectors read COCO-format data "
                        "here. Convert the data, and use type='CocoDataset'."
                    )
                yield split, node


def _move(dataset: Any, split: str, root: Path) -> None:
    """Put a data set under ``root``. The usual file names give way to the layout found there."""
    if not root.is_dir():
        raise InputError(f"The data folder {root} does not exist. Check `--data-root`.")
    dataset.data_root = str(root)
    own = (dataset.ann_file, dataset.get("data_prefix", {}).get("img", "").rstrip("/"))
    layouts = [
        (file, folder)
        for folder in _FOLDERS["train" if split == "train" else "val"]
        for file in (f"annotations/instances_{folder}.json", f"{folder}/_annotations.coco.json")
    ]
    if own not in layouts:
        return
    for file, folder in [own, *layouts]:
        if (root / file).is_file():
            dataset.update(ann_file=file, data_prefix=dict(img=folder))
            return
    raise InputError(
        f"{root} holds no annotations for `{split}`. Put them at one of "
        f"{', '.join(file for file, _ in layouts)}."
        + (" To train without them, pass `--no-validate`." if split == "val" else "")
    )


def _locate(cfg: Config, datasets: Sequence[tuple[str, Any]], root: str | None) -> None:
    """Move all data sets to ``root``, or else those left as inherited to the ``data_root`` key.

    The root stays in the config, for the splits of a later run.
    """
    variable = stated_root(cfg)
    if not root and not variable:
        return
    moving = [(split, node) for split, node in datasets if root or is_inherited(ann_path(node))]
    cfg.data_root = root or variable
    for split, node in moving:
        _move(node, split, Path(cfg.data_root).expanduser())


def ann_path(dataset: Any) -> Path:
    """Return the annotation file of a data set's config."""
    return Path(dataset.get("data_root") or "", dataset.ann_file)


def _read(dataset: Any) -> CocoFile:
    if not ann_path(dataset).is_file():
        raise InputError(
            f"There is no {ann_path(dataset)}. Put the data there, or name its folder with "
            "`--data-root DIR`."
        )
    return read_coco(ann_path(dataset))


def _use_our_metric(cfg: Config, split: str) -> None:
    known = inspect.signature(CocoMetric).parameters
    for metric in as_list(cfg[f"{split}_evaluator"]):
        if type_name(metric) != "CocoMetric":
            continue
        for key in [key for key in metric if key not in known]:
            if metric.pop(key) and key not in _WITHOUT_EFFECT:
                fix = "Set `max_detections` instead" if key == "proposal_nums" else "Remove it"
                raise InputError(f"{split}_evaluator.{key} is not implemented. {fix}.")
        metric["type"] = "mmvisreason.CocoMetric"
        if "segm" in metric.get("metric", ()) and not has_masks(cfg):
            raise InputError(
                f"{split}_evaluator scores masks, and the model has none. Remove 'segm'."
            )


def _instance_table(classes: Sequence[str], files: Sequence[tuple[str, CocoFile]]) -> str:
    counts = [file.instance_counts() for _, file in files]
    rows = [[name, *(count.get(name, 0) for count in counts)] for name in classes]
    return format_table(["class", *(split for split, _ in files)], rows, across=3)


def prepare_data(
    cfg: Config, splits: Sequence[str], root: str | None, trained: Sequence[str] | None
) -> list[str]:
    """Settle where the data of ``splits`` is, and ``cfg.metainfo.classes``.

    The classes are those that the weights were ``trained`` on, or else the config's, or else the
    categories of the first split.
    """
    datasets = list(_datasets(cfg, splits))
    if {split for split, _ in datasets} != set(splits):
        raise InputError(f"{cfg.filename}: each loader needs a data set with an `ann_file`.")
    # An evaluator follows its data set, unless the user has pointed it elsewhere.
    followers = [
        metric
        for split, node in datasets
        for metric in as_list(cfg.get(f"{split}_evaluator"))
        if metric.get("ann_file")
        and (Path(metric.ann_file) == ann_path(node) or is_inherited(metric.ann_file))
    ]
    _locate(cfg, datasets, root)
    for metric in followers:
        del metric["ann_file"]
    for _, node in datasets:
        node["type"] = "mmvisreason.CocoDataset"
    files = [(split, _read(node)) for split, node in datasets]

    chosen = chosen_classes(cfg, splits, trained)
    classes = chosen or list(files[0][1].names)
    for (split, file), (_, node) in zip(files, datasets, strict=True):
        check_classes(file, classes, training=split == "train", subset=bool(chosen))
        node["metainfo"] = {**(node.get("metainfo") or {}), "classes": classes}
        node["test_mode"] = split != "train"
    for split in set(splits) - {"train"}:
        if type_name(cfg[f"{split}_dataloader"].dataset) != "CocoDataset":
            raise InputError(
                f"{split}_dataloader.dataset is scored as one file. Remove its wrapper."
            )
        _use_our_metric(cfg, split)
    cfg.metainfo = dict(classes=classes)
    return [
        *(f"{split}: {len(file.image_ids)} images in {file.path}" for split, file in files),
        f"Instances per class:\n{_instance_table(classes, files)}",
        *set_class_count(cfg, len(classes)),
    ]
