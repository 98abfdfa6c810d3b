"""Find every problem in a config and its data."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.registry import DATASETS, DefaultScope

from mmvisreason import checks
from mmvisreason.apis.setup import building, set_data
from mmvisreason.checks import trial
from mmvisreason.checks.splits import class_counts
from mmvisreason.config import reasoning, runtime, start
from mmvisreason.config.loading import is_classifier, load_config, walk
from mmvisreason.errors import RunError
from mmvisreason.problems import Problem, collecting, fault
from mmvisreason.text import format_table
from mmvisreason.weights import pretrained_source, read_checkpoint

_CPU = torch.device("cpu")


@dataclass
class Findings:
    """Lines that describe the data, and its problems."""

    notes: list[str]
    problems: list[Problem]


@contextmanager
def _attempt(cfg: Config, part: str) -> Iterator[None]:
    """Report what would end a run, and go on."""
    try:
        with building(cfg):
            yield
    except RunError as error:
        fault("", str(error).removesuffix("."), "")
    except Exception as error:  # A config can name any code, with any arguments.
        detail = "".join(traceback.format_exception_only(error)).strip()
        fault(cfg.filename, f"{part} fails", "Correct that part of the config", [detail])


def _find_data(
    cfg: Config, splits: list[str], root: str | Path | None
) -> tuple[Config, list[str], list[str]]:
    """Return the settled config, the splits that were found, and lines for the report.

    Where the splits fail together, one of them may still be checked.
    """
    for chosen in [splits, *([split] for split in splits if len(splits) > 1)]:
        settled = load_config(cfg)
        with _attempt(cfg, "finding the data"):
            return settled, chosen, set_data(settled, chosen, _CPU, root, None)
    return cfg, [], []


def _check_weights(cfg: Config) -> None:
    """Read the local files that a run would start from. Nothing is downloaded."""
    sources = [pretrained_source(node.get("init_cfg")) for _, node in walk(cfg.model)]
    for source in [cfg.load_from] if cfg.get("load_from") else sources:
        if source and "://" not in source:
            with _attempt(cfg, "reading the weights"):
                read_checkpoint(source)


def _image_table(classes: Sequence[str], datasets: Mapping[str, Any]) -> str:
    counts = [class_counts(checks.unwrapped(dataset)) for dataset in datasets.values()]
    rows = [[name, *(count[name] for count in counts)] for name in classes]
    return f"Images per class:\n{format_table(['class', *datasets], rows, across=3)}"


def check(
    config: str | Path | Config,
    *,
    data_root: str | Path | None = None,
    splits: Sequence[str] | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Findings:
    """Do what ``mmvisreason check`` does. ``splits`` are by default those of a training run."""
    cfg = load_config(config, cfg_options)
    wanted = list(splits or (["train", "val"] if cfg.get("val_dataloader") else ["train"]))
    scope = DefaultScope.overwrite_default_scope(cfg.get("default_scope"))
    with collecting() as problems, scope:
        cfg, found, notes = _find_data(cfg, wanted, data_root)
        datasets, evaluators = {}, {}
        for split in found:
            with _attempt(cfg, f"building {split}_dataloader.dataset"):
                datasets[split] = DATASETS.build(cfg[f"{split}_dataloader"].dataset)
            if split != "train" and split in datasets:
                with _attempt(cfg, f"building {split}_evaluator"):
                    evaluators[split] = trial.build_evaluator(cfg, split, datasets[split])
        with _attempt(cfg, "reading the data"):
            checks.check_data(cfg, datasets, thorough=True)
        if is_classifier(cfg) and datasets:
            notes.append(_image_table(cfg.metainfo.classes, datasets))

        checks.check_config(cfg, training="train" in found)
        if "train" in wanted:
            _check_weights(cfg)
            with _attempt(cfg, "reading the numbers"):
                runtime.check_numbers(cfg)
        if "train" in datasets:
            with _attempt(cfg, "a trial of the model"):
                start.drop_pretrained(cfg)
                reasoning.graph_for_training(cfg, None)
                runtime.set_training(cfg, _CPU, "fp32")
                model = trial.build_training(cfg)
                if not any(problem.stops for problem in problems):
                    trial.try_samples(cfg, model, datasets, evaluators)
    return Findings(notes, problems)
