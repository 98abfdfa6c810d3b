"""Where the data is, and its classes, which are stated once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.registry import DATASETS

from mmvisreason.coco.classes import match_names
from mmvisreason.config.loading import Settings
from mmvisreason.config.nodes import as_list, datasets_of, type_name, walk
from mmvisreason.datasets.scanning import check_images, unwrapped
from mmvisreason.engine.runner import SPLITS
from mmvisreason.errors import InputError
from mmvisreason.plan.draft import Draft
from mmvisreason.plan.image_size import size_of
from mmvisreason.problems import fault, going_on, warn
from mmvisreason.tasks import Source, Task
from mmvisreason.text import clean_name, format_table, some
from mmvisreason.weights import Checkpoint

_LONGEST_TABLE = 100  # Classes. `check` prints any number.


def _stated_classes(cfg: Config, splits: Sequence[str], trained: list[str] | None) -> list[str]:
    """Return the classes that the weights were ``trained`` on, or the config's, or none."""
    loaders = {key: cfg.get(key) for key in (f"{split}_dataloader" for split in splits)}
    stated = {
        # `('cat')` is a common way to write one class.
        f"{path}.classes": list(map(clean_name, as_list(node["classes"])))
        for path, node in walk(dict(metainfo=cfg.get("metainfo"), **loaders))
        if path.endswith("metainfo") and node.get("classes")
    }
    first, classes = next(iter(stated.items()), ("", []))
    for key, names in stated.items():
        if names != classes:
            raise InputError(
                f"{first} is {some(classes)}, but {key} is {some(names)}. "
                "State the classes once, as `metainfo = dict(classes=[...])`."
            )
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise InputError(f"{first} repeats {some(repeated)}. Name each class once.")
    if trained and classes and trained != classes:
        raise InputError(
            f"The weights know the classes {some(trained)}, but `{first}` is {some(classes)}. "
            "Remove that key to use the checkpoint's classes, or use the checkpoint that fits it."
        )
    return trained or classes


def _place(dataset: Any) -> Path:
    return Path(dataset.get("data_root") or "", dataset.get("ann_file") or "")


def _move(settings: Settings, task: Task, split: str, flag: str | Path | None) -> None:
    """Move all of a split's data sets to ``--data-root``, or some to the key ``data_root``."""
    cfg, datasets = settings.cfg, datasets_of(settings.cfg, split)
    for path, dataset in datasets.items():  # An evaluator follows its data set.
        placed = max(map(settings.rank, ("data_root", f"{path}.data_root", f"{path}.ann_file")))
        for key, metric in walk(cfg.get(f"{split}_evaluator"), f"{split}_evaluator"):
            key, file = f"{key}.ann_file", metric.get("ann_file")
            left = settings.writer(key).shipped or settings.rank(key) < placed
            if file and (left or Path(file) == _place(dataset)):
                del metric["ann_file"]
    root = flag or cfg.get("data_root")
    moving = [
        dataset
        for path, dataset in datasets.items()
        if flag or (root and settings.follows(f"{path}.data_root", "data_root"))
        if flag or "data_root" in dataset or "ann_file" not in dataset
    ]
    folders, before = {Path(own.get("data_root") or "") for own in moving}, set(map(_place, moving))
    for dataset in moving:
        task.move(dataset, split, Path(root).expanduser())
    if len(folders) > 1 or len(set(map(_place, moving))) < len(before):
        raise InputError(
            f"{split}_dataloader joins {some(map(str, sorted(before)))}, and one data root cannot "
            "place them all. Leave it out, and give each data set its own `data_root`."
        )


def find_data(
    settings: Settings, task: Task, splits: Sequence[str], flag: str | Path | None
) -> dict[str, list[Source]]:
    """Return each split's sources. ``check`` goes on without a split that cannot be read."""
    cfg, sources = settings.cfg, {}
    for split in SPLITS.keys() - splits:  # So that the dumped config serves them too.
        with suppress(InputError):
            _move(settings, task, split, flag)
    for split in splits:
        with going_on():
            if absent := [key for key in SPLITS[split] if cfg.get(key) is None]:
                raise InputError(f"{cfg.filename} defines no `{absent[0]}`. Add it.")
            _move(settings, task, split, flag)
            sources[split] = [task.open(cfg, own) for own in datasets_of(cfg, split).values()]
    if flag:
        cfg.data_root = str(flag)
    elif root := cfg.get("data_root"):
        layer = settings.writer("data_root")
        roots = [own.get("data_root") for s in SPLITS for own in datasets_of(cfg, s).values()]
        used = Path(root).expanduser() in {Path(own).expanduser() for own in roots if own}
        if not (used or layer.shipped or "data_root" in layer.reads):
            what = "`data_root` has no effect, since every data set has a place of its own"
            (fault if layer.before else warn)(layer.source, what, "Pass `--data-root` to move all")
    return sources


def _settle_classes(cfg: Config, sources: Mapping[str, Sequence[Source]]) -> None:
    """Give each data set ``cfg.metainfo.classes``, which are by default the first source's."""
    chosen = bool(cfg.metainfo.classes)
    for split, found in sources.items():
        classes = cfg.metainfo.classes = cfg.metainfo.classes or list(found[0].counts)
        for (path, dataset), source in zip(datasets_of(cfg, split).items(), found, strict=True):
            if source.by_name:
                match_names(*source[:2], classes, training=split == "train", subset=chosen)
                dataset.metainfo = {**(dataset.get("metainfo") or {}), "classes": classes}
                dataset.test_mode = split != "train"
            elif list(source.counts) != classes:
                what = f"{path} numbers the classes {some(source.counts)}, not {some(classes)}"
                fault(cfg.filename, what, "type='mmvisreason.LabelledImages' matches them by name")


def _build_datasets(cfg: Config, splits: Sequence[str]) -> dict[str, Any]:
    """Build each split's data set. ``check`` goes on without one that fails."""
    datasets = {}
    for split in splits:
        for _, node in walk(whole := cfg[f"{split}_dataloader"].dataset):
            if {"dataset", "datasets"} & node.keys():
                node.pop("metainfo", None)  # Its classes have reached the data sets inside.
            if type_name(node) == "ConcatDataset":  # MMEngine wants the parts' metainfo equal.
                node.ignore_keys = sorted({*as_list(node.get("ignore_keys")), "ann_file", "layout"})
        with going_on():
            datasets[split] = DATASETS.build(whole)
    return datasets


def plan_data(
    draft: Draft, splits: Sequence[str] | None, weights: Checkpoint | None
) -> dict[str, Any]:
    """Find, build and check each split's data set. The classes are those of any ``weights``."""
    cfg, task = draft.cfg, draft.task
    if splits is None:
        splits = ["train", "val"] if cfg.get("val_dataloader") else ["train"]
    trained = weights.classes if weights else None
    cfg.metainfo = dict(classes=_stated_classes(cfg, splits or ["test"], trained))
    sources = find_data(draft.settings, task, splits, draft.flags.data_root) if splits else {}
    _settle_classes(cfg, sources)
    draft.notes.extend(task.prepare(cfg, list(sources), whole_masks=draft.whole_masks))
    if draft.tta:
        task.add_tta(cfg)
    datasets, classes = _build_datasets(cfg, list(sources)), cfg.metainfo.classes
    parts = {split: unwrapped(dataset) for split, dataset in datasets.items()}
    task.check(cfg, parts, thorough=draft.checking)
    check_images(parts, thorough=draft.checking)

    for split, dataset in datasets.items():
        files = ", ".join(str(source.path) for source in sources[split])
        draft.lines[f"{split.title()} data"] = f"{len(dataset)} images in {files}"
    order = (
        f" ({weights.source} names none, and takes this order)" if weights and not trained else ""
    )
    draft.lines["Classes"] = f"{len(classes)}: {some(classes, 8)}{order}"
    sizes = {split: "×".join(map(str, size_of(cfg, split))) or "as it is" for split in datasets}
    draft.lines["Image size"] = ", ".join(map(" ".join, sizes.items()))
    countable = parts and all(hasattr(own, "class_counts") for p in parts.values() for own in p)
    if countable and (draft.checking or len(classes) <= _LONGEST_TABLE):
        counts = [sum(own.class_counts() for own in sets) for sets in parts.values()]
        table = format_table(["class", *parts], list(zip(classes, *counts, strict=True)), across=3)
        draft.notes.append(f"Instances per class:\n{table}")
    return datasets
