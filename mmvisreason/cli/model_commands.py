"""The commands that take a trained model."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from mmvisreason.cli.arguments import (
    Run,
    add_cfg_options,
    add_precision,
    cfg_options,
    given,
    positive,
    quick_imports,
)

_CONFIG = "a file or a shipped name (default: the config in the checkpoint)"


def fraction(text: str) -> float:
    """Parse a score."""
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text!r} is not from 0 to 1")
    return float(text)


def predict(parser: ArgumentParser) -> Run:
    """Run a checkpoint on images, and write pictures and predictions.json."""
    add = parser.add_argument
    add("checkpoint", help="ours, an exported file, or with --config the authors' or mmdet's")
    add("inputs", nargs="+", metavar="INPUT", help="image files, folders or quoted globs")
    add("--out-dir", type=Path, default="predictions", metavar="DIR", help="default: %(default)s")
    add("--explain", action="store_true", help="also draw how IVR, ACNet or VSRAM decided")
    add("--boxes", metavar="FILE", help="a COCO file with the regions for a region classifier")
    add("--config", help=_CONFIG)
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
    return _predict


def _predict(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason import apis

    flags = given(args, "config", "boxes", "explain", "pictures", "min_score", "batch_size")
    flags |= dict(given(args, "precision", "image_size"), cfg_options=cfg_options(args))
    done = apis.predict(args.checkpoint, args.inputs, args.out_dir, **flags)
    failed = f" {done.failed} could not be used, and have an `error` there." if done.failed else ""
    print(f"Wrote {done.file}, for {done.images} images.{failed}")


def export(parser: ArgumentParser) -> Run:
    """Write a checkpoint's weights, classes and config as one safetensors file."""
    add = parser.add_argument
    add("checkpoint", help="ours, or with --config the authors' or mmdet's")
    add("out", type=Path, help="the new file, ending in .safetensors")
    add("--config", help=_CONFIG)
    return _export


def _export(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason import apis

    apis.export(args.checkpoint, args.out, config=args.config)
    print(f"Wrote {args.out}, of {args.out.expanduser().stat().st_size / 1e6:.1f} MB.")
