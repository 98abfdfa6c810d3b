"""Devices, processes and process groups. Import the modules directly: some load torch."""

import os


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    linux = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0)) if linux else os.cpu_count() or 1
