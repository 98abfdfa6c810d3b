"""Score a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmdet.evaluation import DumpDetResults
from mmengine import Config
from mmengine.evaluator import DumpResults
from mmengine.hooks import Hook

from mmvisreason.apis.setup import building, make_runner, set_data, set_work_dir
from mmvisreason.config import reasoning, runtime, start
from mmvisreason.config.flipping import add_flip
from mmvisreason.config.loading import as_list, is_classifier, load_config, type_name
from mmvisreason.errors import InputError
from mmvisreason.launch.device import resolve_precision
from mmvisreason.launch.group import joined, on_main
from mmvisreason.weights import read_checkpoint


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
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Do what ``mmvisreason test`` does, and return the scores.

    ``draw`` is a hook, such as ``DrawDetections``, that is given whole masks.
    """
    cfg = load_config(config, cfg_options)
    folder = set_work_dir(cfg, work_dir)
    if out is not None and Path(out).suffix not in (".pkl", ".pickle"):
        raise InputError(f"--out {out} is written as a pickle. End its name in .pkl.")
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
        for metric in as_list(cfg.test_evaluator):
            if type_name(metric) == "CocoMetric":
                metric.setdefault("outfile_prefix", str(folder / "results"))
        if tta:
            add_flip(cfg)

        with building(cfg):
            runner = make_runner(cfg, ["test"], [*notes, f"Testing on {device} in {precision}."])
            if draw is not None:
                runner.register_hook(draw)
            if out is not None:
                dump = DumpResults if classifies else DumpDetResults
                runner.test_evaluator.metrics.append(dump(out_file_path=str(out)))
            runner.checkpoint = weights
            del weights  # The runner frees it once it is loaded.
            return runner.test()
