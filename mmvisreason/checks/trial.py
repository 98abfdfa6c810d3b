"""Build what a run builds, and pass one sample through it on the CPU."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from mmengine import Config
from mmengine.evaluator import Evaluator
from mmengine.optim import build_optim_wrapper
from mmengine.registry import FUNCTIONS, HOOKS, MODELS, PARAM_SCHEDULERS

from mmvisreason.config.loading import as_list
from mmvisreason.datasets import CocoDataset

_LONG = 10**6  # Epochs or steps: no schedule begins later.


def build_evaluator(cfg: Config, split: str, dataset: Any) -> Evaluator:
    """Build a split's metrics, which check their truth as they are given it.

    ``test`` does not score a set without labels.
    """
    unlabelled = split == "test" and isinstance(dataset, CocoDataset) and not len(dataset.labels)
    evaluator = Evaluator([] if unlabelled else cfg[f"{split}_evaluator"])
    evaluator.dataset_meta = dataset.metainfo
    return evaluator


def build_training(cfg: Config) -> Any:
    """Build the model, the optimiser, the schedule and the user's hooks. Return the model."""
    model = MODELS.build(cfg.model)
    logging.disable(logging.WARNING)  # MMEngine warns of each frozen parameter.
    try:
        optimizer = build_optim_wrapper(model, cfg.optim_wrapper)
    finally:
        logging.disable(logging.NOTSET)
    defaults = dict(optimizer=optimizer, epoch_length=_LONG, end=_LONG)
    for scheduler in as_list(cfg.get("param_scheduler")):
        PARAM_SCHEDULERS.build(scheduler, default_args=defaults)
    for hook in as_list(cfg.get("custom_hooks")):
        HOOKS.build({key: value for key, value in hook.items() if key != "priority"})
    return model


@torch.no_grad()
def try_samples(
    cfg: Config, model: Any, datasets: Mapping[str, Any], evaluators: Mapping[str, Evaluator]
) -> None:
    """Compute the loss of a training sample, and give each evaluator a prediction."""
    model.eval()
    for split, dataset in datasets.items():
        options = dict(cfg[f"{split}_dataloader"].get("collate_fn") or dict(type="pseudo_collate"))
        batch = FUNCTIONS.get(options.pop("type"))([dataset[0]], **options)
        model.training = split == "train"  # Its layers would not normalise a single sample.
        if model.training:
            model(**model.data_preprocessor(batch, True), mode="loss")
        else:
            evaluators[split].process(model.val_step(batch), batch)
