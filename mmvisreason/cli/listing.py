"""List the shipped configs."""

from argparse import ArgumentParser, Namespace

from mmvisreason.catalog import shipped_configs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--paths", action="store_true", help="print each file's path")


def run(args: Namespace) -> None:
    for name, path in shipped_configs().items():
        print(path if args.paths else name)
