"""Score a checkpoint, and write metrics.json, COCO result files and plots."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvisreason.cli.arguments import add_run_arguments, run_options
from mmvisreason.cli.importing import quick_imports


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser, "fp32")
    add = parser.add_argument
    add("checkpoint", help="ours, the authors' or mmdet's")
    add("--out", metavar="FILE.pkl", help="also pickle the predictions, for mmdet's analysis tools")
    add("--show-dir", type=Path, metavar="DIR", help="draw the detections into this folder")
    add("--show", action="store_true", help="draw the detections in a window")
    add("--wait-time", type=float, default=2, metavar="SECONDS", help="for each image of --show")
    add("--no-plots", dest="plots", action="store_false", help="leave out plots/")
    add("--tta", action="store_true", help="also detect on the mirrored image (boxes only)")


def run(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason.apis import test
        from mmvisreason.visualization import DrawDetections

    drawing = args.show or args.show_dir
    draw = DrawDetections(args.show_dir, args.wait_time if args.show else None) if drawing else None
    options = dict(out=args.out, tta=args.tta, draw=draw, plots=args.plots, **run_options(args))
    test(args.config, args.checkpoint, **options)
