"""Point a classifier's data sets at their data, settle the classes, and split the batch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import get_world_size
from mmengine.registry import DATASETS, DefaultScope

from mmvisreason.config.classes import chosen_classes, set_class_count
from mmvisreason.config.loading import as_list, type_name, walk
from mmvisreason.config.roots import is_inherited, stated_root
from mmvisreason.datasets.labelled_images import check_names
from mmvisreason.datasets.layouts import find_split
from mmvisreason.errors import InputError
from mmvisreason.text import clean_name, some

_OURS = ("LabelledImages", "ClutteredDigits")


def _datasets(cfg: Config, splits: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yield each split's data sets, from inside any wrappers."""
    for split in splits:
        for _, node in walk(cfg[f"{split}_dataloader"].dataset):
            if "pipeline" in node and not {"dataset", "datasets"} & set(node):
                yield split, node


def _stock_names(split: str, dataset: Any) -> list[str]:
    """Return the classes of one of mmpretrain's data sets, in the order of its labels."""
    try:
        with DefaultScope.overwrite_default_scope("mmpretrain"):
            names = DATASETS.build(dict(dataset, pipeline=[])).metainfo["classes"]
    except (OSError, KeyError, AssertionError, RuntimeError) as error:
        raise InputError(
            f"{split}_dataloader.dataset gives no classes ({error}). Correct it, or use "
            "type='mmvisreason.LabelledImages'."
        ) from error
    return list(map(clean_name, names))


def _own_names(cfg: Config, split: str, dataset: Any) -> list[str]:
    """Return the data's class names. Bare labels are named by their numbers."""
    if type_name(dataset) not in _OURS:
        return _stock_names(split, dataset)
    names = find_split(Path(dataset.data_root).expanduser(), dataset.split, "labels")[1].names
    return names or [str(label) for label in range(cfg.model.head.num_classes)]


def split_batch(cfg: Config, ranks: int) -> list[str]:
    """Share the recipe's total batch among the ranks and the accumulated steps.

    A ``batch_size`` that is not the recipe's total was chosen for one rank, and stays.
    """
    loader, total = cfg.train_dataloader, (cfg.get("auto_scale_lr") or {}).get("base_batch_size")
    shares = ranks * cfg.optim_wrapper.get("accumulative_counts", 1)
    if total is None or loader.setdefault("batch_size", total) != total or shares == 1:
        return []
    loader.batch_size = max(total // shares, 1)
    return [f"The recipe's batch of {total} is split in {shares}."]


def _drop_unreachable_ranks(cfg: Config, split: str, classes: int) -> None:
    for metric in as_list(cfg[f"{split}_evaluator"]):
        if type_name(metric) == "Accuracy" and "topk" in metric:
            metric.topk = tuple(k for k in as_list(metric.topk) if k <= classes) or (1,)


def prepare_data(
    cfg: Config, splits: Sequence[str], root: str | None, trained: Sequence[str] | None
) -> list[str]:
    """Settle where the data of ``splits`` is, ``cfg.metainfo.classes``, and the batch per rank.

    The classes are those that the weights were ``trained`` on, or else the config's, or else
    those of the first split.
    """
    datasets = list(_datasets(cfg, splits))
    if {split for split, _ in datasets} != set(splits):
        raise InputError(f"{cfg.filename}: each loader needs a data set with a `pipeline`.")
    variable = stated_root(cfg)  # In a child config, it reaches no data set by itself.
    cfg.pop("data_root", None)
    for _, node in datasets:
        place = node.get("data_root")
        unplaced = type_name(node) in _OURS and (not place or is_inherited(place))
        if moved := root or (unplaced and variable):
            node.data_root = str(Path(moved).expanduser())
    chosen = chosen_classes(cfg, splits, trained)
    classes = chosen or _own_names(cfg, *datasets[0])

    notes = []
    sources: dict[Path, str] = {}
    for split, node in datasets:
        if type_name(node) in _OURS:
            found = find_split(Path(node.data_root).expanduser(), node.split, "labels")[1]
            check_names(found, classes, training=split == "train", subset=bool(chosen))
            if not found.holds_both and sources.setdefault(found.source, node.split) != node.split:
                raise InputError(
                    f"{found.source} holds one set of class folders. Divide it into train/ and "
                    "val/, or pass `--no-validate`."
                )
            node.metainfo = {**(node.get("metainfo") or {}), "classes": classes}
            node.test_mode = split != "train"
            notes.append(f"{split}: {found.source}")
        elif (names := _stock_names(split, node)) != classes:
            raise InputError(
                f"{split}_dataloader.dataset numbers the classes {some(names)}, not "
                f"{some(classes)}. type='mmvisreason.LabelledImages' matches them by name."
            )
    for split in set(splits) - {"train"}:
        _drop_unreachable_ranks(cfg, split, len(classes))
    cfg.metainfo = dict(classes=classes)
    return [
        *notes,
        f"{len(classes)} classes: {some(classes, 10)}",
        *set_class_count(cfg, len(classes)),
        *(split_batch(cfg, get_world_size()) if "train" in splits else []),
    ]
