"""Print a fault once, however many ranks meet it."""

import hashlib
import os
import sys
from pathlib import Path
from typing import NoReturn

from mmvisreason.errors import RunError
from mmvisreason.launch.signals import Stopped

FOLDER_VARIABLE = "MMVISREASON_FAULT_DIR"


def report(error: RunError) -> int:
    """Print ``error``, or leave it for the launcher to print. Return the exit status."""
    # A loader worker's error arrives with its traceback in front of the message.
    message = str(error).rpartition(f".{type(error).__name__}: ")[2].strip()
    message = message if isinstance(error, Stopped) else f"error: {message}"
    if folder := os.environ.get(FOLDER_VARIABLE):
        name = hashlib.sha256(message.encode(errors="replace")).hexdigest()
        draft = Path(folder, f"{os.getpid()}.tmp")
        draft.write_text(message, errors="replace")
        draft.replace(Path(folder, f"{name}.{error.exit_status}"))
    else:
        print(message, file=sys.stderr)
    return error.exit_status


def leave(status: int) -> NoReturn:
    """End a rank at once. Its process group is open, whose threads can abort an orderly exit."""
    sys.stdout.flush()
    os._exit(status)


def print_reported(folder: Path) -> int | None:
    """Print the distinct faults that ranks left in ``folder``. Return their exit status, if any.

    Those of a lower status are left out: they are the other ranks' remarks on losing the first.
    """
    status = max((int(file.suffix[1:]) for file in folder.glob("*.[0-9]*")), default=None)
    for file in sorted(folder.glob(f"*.{status}")):
        print(file.read_text(), file=sys.stderr)
    return status
