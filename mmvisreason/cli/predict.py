"""Run a checkpoint on images, and write pictures and predictions.json."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from mmvisreason.cli.arguments import add_cfg_options, add_precision, cfg_options, positive
from mmvisreason.cli.importing import quick_imports


def fraction(text: str) -> float:
    """Parse a score."""
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text!r} is not from 0 to 1")
    return float(text)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", help="ours, an exported file, or with --config the authors' or mmdet's")
    add("inputs", nargs="+", metavar="INPUT", help="image files, folders or quoted globs")
    add("--out-dir", type=Path, default="predictions", metavar="DIR", help="default: %(default)s")
    add("--explain", action="store_true", help="also draw how IVR, ACNet or VSRAM decided")
    add("--boxes", metavar="FILE", help="a COCO file with the regions for a region classifier")
    add("--config", help="a file or a shipped name (default: the config in the checkpoint)")
    add(
        "--min-score",
        type=fraction,
        default=0.5,
        help="the least score of a drawn detection; predictions.json has all (default: 0.5)",
    )
    add("--no-pictures", dest="pictures", action="store_false", help="leave out pictures/")
    add("--batch-size", type=positive, metavar="N", help="default: by image size and device")
    add_precision(parser, "fp32")
    add_cfg_options(parser)


def run(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason.apis import predict

    keys = ("config", "boxes", "explain", "pictures", "min_score", "batch_size", "precision")
    options = {key: getattr(args, key) for key in keys}
    done = predict(
        args.checkpoint, args.inputs, args.out_dir, cfg_options=cfg_options(args), **options
    )
    failed = f" {done.failed} could not be used, and have an `error` there." if done.failed else ""
    print(f"Wrote {done.file}, for {done.images} images.{failed}")
