"""Write a checkpoint's weights, classes and config as one safetensors file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvisreason.cli.importing import quick_imports


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", help="ours, or with --config the authors' or mmdet's")
    add("out", type=Path, help="the new file, ending in .safetensors")
    add("--config", help="a file or a shipped name (default: the config in the checkpoint)")


def run(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason.apis import export

    export(args.checkpoint, args.out, config=args.config)
    print(f"Wrote {args.out}, of {args.out.expanduser().stat().st_size / 1e6:.1f} MB.")
