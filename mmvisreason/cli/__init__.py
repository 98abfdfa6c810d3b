"""The ``mmvisreason`` command. A sub-command imports the stack only when it runs."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from mmvisreason import __version__
from mmvisreason.cli.data_commands import prepare, score
from mmvisreason.cli.model_commands import export, predict
from mmvisreason.cli.run_commands import check, demo, listing, test, train
from mmvisreason.errors import RunError
from mmvisreason.launch.report import leave, report

# Like the stack's use of PyTorch's older names, these are nothing that a user can act on.
_NOISE = (
    "torch.meshgrid: in an upcoming release",
    "Setting (MKL|OMP)_NUM_THREADS",
    "Grad strides do not match",  # Both layouts of a 1×1 kernel are the same memory.
    "Detected call of `scheduler.step",  # While the first gradients are being accumulated.
)
COMMANDS = {
    "demo": demo,
    "prepare": prepare,
    "check": check,
    "train": train,
    "test": test,
    "score": score,
    "predict": predict,
    "export": export,
    "list": listing,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a sub-command. Return 0, or 2 for a fault in the input, or 1 for any other."""
    parser = argparse.ArgumentParser(
        "mmvisreason", description="Train and score detectors and classifiers."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, define in COMMANDS.items():
        command = commands.add_parser(name, help=define.__doc__, description=define.__doc__)
        command.set_defaults(run=define(command))
    args = parser.parse_args(argv)
    warnings.filterwarnings("ignore", category=FutureWarning)
    warnings.filterwarnings("ignore", "|".join(_NOISE))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args.run(args)
    except RunError as error:
        status = report(error)
        if os.environ.get("WORLD_SIZE", "1") != "1":
            leave(status)
        return status
    return 0
