"""The config that a checkpoint carries, cut down to what is safe to build.

MMEngine resolves a dotted ``type`` to any callable and imports what ``_scope_`` names, and mmcv
evaluates ``nms.type``. So a stored config may name only the types of the shipped ones.
"""

from collections.abc import Collection
from typing import Any

from mmengine import Config

from mmvisreason.config.nodes import walk
from mmvisreason.errors import InputError
from mmvisreason.registry import MODELS, TRANSFORMS
from mmvisreason.text import printable
from mmvisreason.weights import Checkpoint

_SCOPES = ("mmdet", "mmpretrain", "mmvisreason")
_STOCK_TYPES = {  # Those of the shipped configs' models and pipelines. Our own are safe too.
    *("ImageClassifier", "ClsDataPreprocessor", "GlobalAveragePooling", "LinearClsHead", "Mixup"),
    *("RetinaNet", "RetinaHead", "ResNet", "FPN", "BN", "SyncBN", "AnchorGenerator", "RoIAlign"),
    *("SingleRoIExtractor", "Shared2FCBBoxHead", "Shared4Conv1FCBBoxHead", "FCNMaskHead"),
    *("DeltaXYWHBBoxCoder", "MaxIoUAssigner", "RandomSampler", "PseudoSampler"),
    *("CrossEntropyLoss", "FocalLoss", "L1Loss", "LabelSmoothLoss"),
    *("LoadImageFromFile", "LoadAnnotations", "Resize", "ResizeEdge", "CenterCrop", "RandomCrop"),
    *("RandomResizedCrop", "RandomFlip", "PackInputs", "PackDetInputs"),
}
_FILE_KEYS = ("init_cfg", "pretrained", "graph", "missing", "backend_args", "file_client_args")
_WAY_ON = "Pass the config that it was trained with, as `--config FILE`."


def _data(value: Any) -> Any:
    """Copy plain data, without the keys that can name a file. Raise for anything else."""
    if isinstance(value, dict):
        return {key: _data(item) for key, item in value.items() if key not in _FILE_KEYS}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_data, value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"{value!r} is not plain data")


def for_prediction(config: dict[str, Any], source: str) -> dict[str, Any]:
    """Return the model, the test pipeline and the scope of ``config``, and none of its paths."""
    try:
        dataset = config["test_dataloader" if config.get("test_dataloader") else "val_dataloader"]
        while "dataset" in dataset:
            dataset = dataset["dataset"]
        model, pipeline = _data((dict(config["model"]), list(map(dict, dataset["pipeline"]))))
        return dict(
            default_scope=config.get("default_scope", "mmdet"),
            model=model,
            configured_pipeline=_data(config.get("configured_pipeline")),
            test_dataloader=dict(dataset=dict(pipeline=pipeline)),
        )
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} gives no `model` and `test_dataloader.dataset.pipeline` as plain data. "
            "Pass a config that does, as `--config FILE`."
        ) from error


def unlisted(config: dict[str, Any], trusted: Collection[str] = ()) -> str | None:
    """Name the first type or scope that keeps ``config`` from being built on a file's word."""
    for registry in (MODELS, TRANSFORMS):
        registry.import_from_location()
    names = {*_STOCK_TYPES, *MODELS.module_dict, *TRANSFORMS.module_dict}
    safe = {*trusted, *names, *(f"{scope}.{name}" for scope in _SCOPES for name in names)}
    for path, node in walk(config | dict(configured_pipeline=None)):
        types = ("nms",) if path.endswith(".nms") else safe
        for key, allowed in dict(type=types, _scope_=_SCOPES, default_scope=_SCOPES).items():
            if key in node and not (isinstance(node[key], str) and node[key] in allowed):
                return printable(f"{path}.{key}={node[key]!r}".lstrip(".")[:200])
    return None


def stored_pipeline(checkpoint: Checkpoint, configured: list[Any]) -> list[Any]:
    """Return the test pipeline in ``checkpoint``, which may also use the ``configured`` types."""
    loader = for_prediction(checkpoint.meta["resolved_config"], checkpoint.source)[
        "test_dataloader"
    ]
    if culprit := unlisted(loader, [step.get("type") for _, step in walk(configured)]):
        raise InputError(
            f"The pipeline in {checkpoint.source} has {culprit}. Use the run's own config."
        )
    return loader["dataset"]["pipeline"]


def stored_config(checkpoint: Checkpoint) -> Config:
    """Return what prediction needs of the config in ``checkpoint``."""
    source, config = checkpoint.source, checkpoint.meta.get("resolved_config")
    if not isinstance(config, dict):
        raise InputError(f"{source} holds no config of mmvisreason's. {_WAY_ON}")
    config = for_prediction(config, source)
    if culprit := unlisted(config):
        raise InputError(
            f"The config in {source} has {culprit}, which no shipped config has, and which could "
            f"run code. {_WAY_ON}"
        )
    return Config(config, cfg_text=source, filename=f"The config in {source}")
