"""Score a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmdet.evaluation import DumpDetResults
from mmengine import Config
from mmengine.evaluator import DumpResults
from mmengine.hooks import Hook

from mmvisreason.apis.plots import clear_plots, write_plots
from mmvisreason.apis.setup import building, make_runner, set_data, set_work_dir
from mmvisreason.coco.annotations import read_coco
from mmvisreason.config import reasoning, runtime, start
from mmvisreason.config.detection import ann_path
from mmvisreason.config.flipping import add_flip
from mmvisreason.config.loading import as_list, is_classifier, load_config, type_name
from mmvisreason.errors import InputError
from mmvisreason.evaluation.mistakes import KeepAnswers
from mmvisreason.files import make_writable
from mmvisreason.launch.device import resolve_precision
from mmvisreason.launch.group import joined, on_main
from mmvisreason.weights import read_checkpoint

_PLOTTED = ("CocoMetric", "RegionMetric", "Accuracy")


def _set_result_files(cfg: Config, folder: Path) -> list[str]:
    """Have COCO's metric write its files, and do no more on a set without labels."""
    metrics = [one for one in as_list(cfg.test_evaluator) if type_name(one) == "CocoMetric"]
    if not metrics:
        return []
    truth = read_coco(ann_path(cfg.test_dataloader.dataset))
    for metric in metrics:
        metric.outfile_prefix = metric.get("outfile_prefix") or str(folder / "results")
        metric.format_only = metric.get("format_only") or not len(truth.boxes)
    unlabelled = f"{truth.path} has no annotations, so there will be result files and no scores."
    return [] if len(truth.boxes) else [unlabelled]


def _can_plot(cfg: Config) -> bool:
    metrics = as_list(cfg.test_evaluator)
    return any(type_name(one) in _PLOTTED and not one.get("format_only") for one in metrics)


def test(
    config: str | Path | Config,
    checkpoint: str | Path,
    *,
    work_dir: str | Path | None = None,
    data_root: str | Path | None = None,
    precision: str | None = None,
    out: str | Path | None = None,
    tta: bool = False,
    draw: Hook | None = None,
    plots: bool = True,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Do what ``mmvisreason test`` does, and return the scores.

    ``draw`` is a hook, such as ``DrawDetections``, that is given whole masks.
    """
    cfg = load_config(config, cfg_options)
    folder = set_work_dir(cfg, work_dir)
    if out is not None and Path(out).suffix not in (".pkl", ".pickle"):
        raise InputError(f"--out {out} is written as a pickle. End its name in .pkl.")
    if out is not None:
        make_writable(Path(out).parent, "--out")
    classifies = is_classifier(cfg)
    if classifies and (tta or draw):
        raise InputError("--tta, --show and --show-dir are for detectors. Leave them out.")
    with joined() as device:
        weights = on_main(lambda: read_checkpoint(checkpoint))
        notes = set_data(cfg, ["test"], device, data_root, weights.classes)
        if weights.classes is None:
            notes.append(
                f"{checkpoint} names no classes, so its labels are taken in the order above."
            )
        start.drop_pretrained(cfg)
        notes += reasoning.graph_from_checkpoint(cfg, weights)
        precision = resolve_precision(precision or "fp32", device)
        runtime.set_scoring(cfg, "test", precision, full_masks=bool(draw or out))
        notes += _set_result_files(cfg, folder)
        if tta:
            add_flip(cfg)

        with building(cfg):
            runner = make_runner(
                cfg, ["test"], [*notes, f"Testing on {device} in {precision}."], device, weights
            )
            if draw is not None:
                runner.register_hook(draw)
            if out is not None:
                dump = DumpResults if classifies else DumpDetResults
                runner.test_evaluator.metrics.append(dump(out_file_path=str(out)))
            if kept := KeepAnswers() if plots and _can_plot(cfg) else None:
                runner.test_evaluator.metrics.append(kept)
            del weights  # The runner frees it once it is loaded.
            scores = runner.test()
        on_main(lambda: clear_plots(folder / "plots"))
        if kept:
            on_main(lambda: write_plots(runner, kept.answers, folder / "plots"))
        return scores
