"""Print a fault once, however many ranks meet it."""

import hashlib
import os
import sys
from pathlib import Path

from mmvisreason.errors import RunError

FOLDER_VARIABLE = "MMVISREASON_FAULT_DIR"


def report(error: RunError) -> int:
    """Print ``error``, or leave it for the launcher to print. Return the exit status."""
    # A loader worker's error arrives with its traceback in front of the message.
    message = "error: " + str(error).rpartition(f".{type(error).__name__}: ")[2].strip()
    if folder := os.environ.get(FOLDER_VARIABLE):
        name = hashlib.sha256(message.encode(errors="replace")).hexdigest()
        draft = Path(folder, f"{os.getpid()}.tmp")
        draft.write_text(message, errors="replace")
        draft.replace(Path(folder, f"{name}.{error.exit_status}"))
    else:
        print(message, file=sys.stderr)
    return error.exit_status


def print_reported(folder: Path) -> int | None:
    """Print the distinct faults that ranks left in ``folder``. Return their exit status, if any."""
    files = sorted(folder.glob("*.[0-9]"))
    for file in files:
        print(file.read_text(), file=sys.stderr)
    return max((int(file.suffix[1:]) for file in files), default=None)
