"""What several commands share: their arguments, and a quick start."""

import gc
import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mmvisreason.errors import InputError
from mmvisreason.launch.slurm import task_variables

Run = Callable[[Namespace], None]

RECIPE = ("pretrained", "epochs", "batch_size", "lr", "auto_scale_lr")


def positive(text: str) -> int:
    """Parse a count."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def _assignment(text: str) -> str:
    if "=" not in text:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return text


def add_cfg_options(parser: ArgumentParser) -> None:
    """Add the flags that change the config."""
    help = "the longer side for a detector, the side for a classifier"
    parser.add_argument("--image-size", type=positive, metavar="N", help=help)
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        type=_assignment,
        metavar="KEY=VALUE",
        help="change the config, as in train_dataloader.num_workers=4",
    )


def add_precision(parser: ArgumentParser, default: str) -> None:
    """Add the flag, whose ``default`` is only described here."""
    choices = ["auto", "fp32", "tf32", "bf16", "fp16"]
    parser.add_argument("--precision", choices=choices, help=f"default: {default}")


def add_config_arguments(parser: ArgumentParser, config_count: str | None = None) -> None:
    """Add the config, the flags that change it, and those that launchers pass."""
    add = parser.add_argument
    add("config", nargs=config_count, help="a file, or a name from `mmvisreason list`")
    add("--data-root", metavar="DIR", help="the data's folder, which also gives the classes")
    add_cfg_options(parser)
    add(
        "--launcher",
        choices=["none", "pytorch", "slurm"],
        help="slurm makes srun's tasks the ranks; torchrun is recognised without this",
    )
    add("--local-rank", "--local_rank", help=SUPPRESS)


def add_run_arguments(parser: ArgumentParser, default_precision: str) -> None:
    """Add the config and mmdet's usual flags."""
    add_config_arguments(parser)
    parser.add_argument("--work-dir", help="where results go (default: work_dirs/<config name>)")
    add_precision(parser, default_precision)


def add_recipe_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``RECIPE``."""
    add = parser.add_argument
    add("--pretrained", metavar="PATH|hf://REPO|none", help="the backbone's first weights")
    add(
        "--epochs", type=positive, metavar="N", help="the length; the schedule's drops move with it"
    )
    add("--batch-size", type=positive, metavar="N", help="images a step on each GPU")
    add("--lr", type=float, metavar="X", help="the peak learning rate, which is not scaled")
    add(
        "--auto-scale-lr", action="store_true", help="scale the config's learning rate to the batch"
    )


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Return some flags as the APIs' keywords."""
    return {name: getattr(args, name) for name in names}


def cfg_options(args: Namespace) -> dict[str, Any]:
    """Parse the values of ``--cfg-options``."""
    from mmengine import DictAction

    parsed = Namespace()
    try:
        DictAction([], "options")(ArgumentParser(), parsed, args.cfg_options)
    except AssertionError as error:  # How MMEngine reports unbalanced brackets.
        raise InputError(f"--cfg-options: {error}. Correct the value.") from error
    return parsed.options


def config_options(args: Namespace) -> dict[str, Any]:
    """Follow the launcher's flags, and return the config's as the APIs' keywords."""
    if args.launcher == "pytorch" and "WORLD_SIZE" not in os.environ:
        raise InputError(
            "--launcher pytorch needs torchrun. Use tools/dist_train.sh or dist_test.sh."
        )
    if args.launcher == "slurm":
        os.environ.update(task_variables(os.environ))
    if args.local_rank is not None:
        os.environ.setdefault("LOCAL_RANK", args.local_rank)
    return dict(given(args, "data_root", "image_size"), cfg_options=cfg_options(args))


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the garbage collector off the stack's 4,000 modules, as they load and ever after."""
    first = "torch" not in sys.modules  # Otherwise the process is a caller's.
    if first:
        gc.disable()
    try:
        yield
    finally:
        if first:
            gc.freeze()
            gc.enable()
