"""The commands that take a config. Each adds its arguments, and returns the function to run."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mmvisreason.catalog import shipped_configs
from mmvisreason.cli.arguments import (
    RECIPE,
    Run,
    add_config_arguments,
    add_recipe_arguments,
    add_run_arguments,
    config_options,
    given,
    positive,
    quick_imports,
)
from mmvisreason.errors import InputError

_RECORDS_OF_A_WARNING, _RECORDS_OF_AN_ERROR = 10, 1000


def demo(parser: ArgumentParser) -> Run:
    """Train, score and draw a small RLA Mask R-CNN on generated scenes, offline."""
    add = parser.add_argument
    add("--work-dir", type=Path, default="work_dirs/demo", help="default: %(default)s")
    return _demo


def _demo(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason import apis

    scores, folder = apis.demo(args.work_dir), args.work_dir.resolve()
    print(
        f"\nOn scenes that it has not trained on: box AP {scores['coco/bbox_mAP']:.3f}, "
        f"mask AP {scores['coco/segm_mAP']:.3f}.\nPictures: {folder / 'pictures'}"
        f"\nPlots: {folder / 'plots'}"
    )


def listing(parser: ArgumentParser) -> Run:
    """List the shipped configs."""
    parser.add_argument("--paths", action="store_true", help="print each file's path")
    return _list


def _list(args: Namespace) -> None:
    for name, path in shipped_configs().items():
        print(path if args.paths else name)


def check(parser: ArgumentParser) -> Run:
    """List every problem in a config and its data, or test this job's devices."""
    add_config_arguments(parser, "?")
    add_recipe_arguments(parser)
    add = parser.add_argument
    add("--splits", nargs="+", choices=["train", "val", "test"], help="default: train val")
    add(
        "--no-validate",
        action="store_const",
        dest="splits",
        const=["train"],
        help="the same as --splits train",
    )
    add("--all", action="store_true", help="list every record, however many")
    add("--device", action="store_true", help="test ops, precision and collectives on each rank")
    return _check


def _test_devices() -> list[str]:
    with quick_imports():
        from mmvisreason.engine.self_test import self_test
        from mmvisreason.launch.group import joined

    with joined() as device:
        return self_test(device)


def _check_data(args: Namespace, options: dict[str, Any]) -> None:
    with quick_imports():
        from mmvisreason import apis

    findings = apis.check(args.config, **given(args, "splits", *RECIPE), **options)
    for note in findings.notes:
        print(note)
    for problem in sorted(findings.problems, key=lambda problem: problem.fault):
        limit = _RECORDS_OF_AN_ERROR if problem.fault else _RECORDS_OF_A_WARNING
        print(problem.listing(None if args.all else limit))
    faults = sum(problem.fault for problem in findings.problems)
    totals = f"Errors: {faults}. Warnings: {len(findings.problems) - faults}."
    if faults:
        raise InputError(f"The check failed. {totals}")
    print(f"The check passed. {totals}")


def _check(args: Namespace) -> None:
    if not (args.config or args.device):
        raise InputError("Nothing to check. Name a config, or pass `--device`.")
    options = config_options(args)
    passed = _test_devices() if args.device else []
    if os.environ.get("RANK", "0") == "0":
        for line in passed:
            print(line)
        if args.config:
            _check_data(args, options)


def train(parser: ArgumentParser) -> Run:
    """Train a config."""
    add_run_arguments(parser, "auto")
    add_recipe_arguments(parser)
    add = parser.add_argument
    add(
        "--resume",
        nargs="?",
        const="auto",
        metavar="PATH",
        help="continue, if there is a checkpoint",
    )
    add("--max-iters", type=positive, metavar="N", help="stop after step N, save and validate")
    add("--no-validate", dest="validate", action="store_false", help="need no validation set")
    add("--compile", action="store_true", help="compile the training step; needs a C++ compiler")
    add("--amp", action="store_true", help="the same as --precision auto")
    return _train


def _train(args: Namespace) -> None:
    if args.amp and args.precision in ("fp32", "tf32"):
        raise InputError(
            f"`--amp` and `--precision {args.precision}` contradict each other. Keep one of them."
        )
    with quick_imports():
        from mmvisreason import apis

    args.precision = args.precision or ("auto" if args.amp else None)
    flags = given(
        args, *RECIPE, "work_dir", "precision", "resume", "max_iters", "validate", "compile"
    )
    apis.train(args.config, **flags, **config_options(args))


def test(parser: ArgumentParser) -> Run:
    """Score a checkpoint, and write metrics.json, COCO result files and plots."""
    add_run_arguments(parser, "fp32")
    add = parser.add_argument
    add("checkpoint", help="ours, the authors' or mmdet's")
    add("--out", metavar="FILE.pkl", help="also pickle the predictions, for mmdet's analysis tools")
    add("--show-dir", type=Path, metavar="DIR", help="draw the detections into this folder")
    add("--show", action="store_true", help="draw the detections in a window")
    add("--wait-time", type=float, default=2, metavar="SECONDS", help="for each image of --show")
    add("--no-plots", dest="plots", action="store_false", help="leave out plots/")
    add("--tta", action="store_true", help="also detect on the mirrored image (boxes only)")
    return _test


def _test(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason import apis
        from mmvisreason.visualization import DrawDetections

    drawing = args.show or args.show_dir
    draw = DrawDetections(args.show_dir, args.wait_time if args.show else None) if drawing else None
    flags = given(args, "work_dir", "precision", "out", "tta", "plots")
    apis.test(args.config, args.checkpoint, draw=draw, **flags, **config_options(args))
