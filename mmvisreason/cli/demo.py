"""Train, score and draw a small RLA Mask R-CNN on generated scenes, offline."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvisreason.cli.importing import quick_imports


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--work-dir", type=Path, default="work_dirs/demo", help="default: %(default)s"
    )


def run(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason.apis import demo

    scores, folder = demo(args.work_dir), args.work_dir.resolve()
    print(
        f"\nOn scenes that it has not trained on: box AP {scores['coco/bbox_mAP']:.3f}, "
        f"mask AP {scores['coco/segm_mAP']:.3f}.\nPictures: {folder / 'pictures'}"
        f"\nPlots: {folder / 'plots'}"
    )
