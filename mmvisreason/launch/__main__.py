"""``python -m mmvisreason.launch RANKS COMMAND ...`` runs a command under ``torchrun``.

``NNODES``, ``NODE_RANK``, ``MASTER_ADDR`` and ``PORT`` describe a job of several nodes. On one
node a free port is chosen unless ``PORT`` is set. Unlike plain ``torchrun``, this ends with the
ranks' own exit status, and prints a fault in the input once and without a traceback.
"""

import logging
import os
import signal
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from mmvisreason.errors import InputError
from mmvisreason.launch.report import FOLDER_VARIABLE, print_reported, report
from mmvisreason.launch.signals import LAUNCHER_VARIABLE, SIGNAL_STATUS

_SIGNALS = "--signals-to-handle=SIGTERM,SIGUSR1,SIGINT,SIGHUP,SIGQUIT"
_SECONDS_TO_SAVE = "600"  # After a signal, for the ranks to finish a step or a score, and to save.


def _count(name: str, value: str, least: int) -> int:
    if not value.isdecimal() or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


def torchrun_options(ranks: str, env: Mapping[str, str]) -> list[str]:
    """Translate the number of ranks on this node, and mmdet's variables."""
    nodes = _count("NNODES", env.get("NNODES") or "1", 1)
    options = [f"--nproc-per-node={_count('GPUS', ranks, 1)}", f"--nnodes={nodes}"]
    if nodes == 1 and not env.get("PORT"):
        return [*options, "--standalone", "--local-addr=127.0.0.1"]
    if nodes > 1 and not (env.get("MASTER_ADDR") and env.get("NODE_RANK")):
        raise InputError(f"With NNODES={nodes}, set MASTER_ADDR and NODE_RANK on every node.")
    return [
        *options,
        f"--node-rank={_count('NODE_RANK', env.get('NODE_RANK') or '0', 0)}",
        f"--master-addr={env.get('MASTER_ADDR') or '127.0.0.1'}",
        f"--master-port={_count('PORT', env.get('PORT') or '29500', 1)}",
    ]


def main(ranks: str = "", *command: str) -> int:
    try:
        options = torchrun_options(ranks, os.environ)
    except InputError as error:
        return report(error)

    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    logging.disable(logging.ERROR)  # The agent narrates each rank's end; the ranks say why.
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update({FOLDER_VARIABLE: folder, LAUNCHER_VARIABLE: str(os.getpid())})
        os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", _SECONDS_TO_SAVE)
        arguments = [*options, _SIGNALS, "--module", "mmvisreason", *command]
        try:
            torchrun.run(torchrun.parse_args(arguments))
        except SignalException as stop:
            return print_reported(Path(folder)) or SIGNAL_STATUS + stop.sigval
        except ChildFailedError as failure:
            reported = print_reported(Path(folder))
            # The agent itself ends the other ranks by SIGTERM.
            ends = {rank: end.exitcode for rank, end in failure.failures.items()}
            rank = min(ends, key=lambda r: (ends[r] == -signal.SIGTERM, ends[r]))
            status = ends[rank] if ends[rank] > 0 else SIGNAL_STATUS - ends[rank]
            if not reported:
                print(f"error: rank {rank} ended with status {status}.", file=sys.stderr)
            return reported or status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
