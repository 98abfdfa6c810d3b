"""The stub, as Python sees it. Importing this loads it, which must happen before torch loads."""

import ctypes
import sys

from tools.simulated_gpu.build import library

if "torch" in sys.modules:
    raise ImportError("This needs the simulated GPU. Run it with `python -m tools.simulated_gpu`.")

OnDownload = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)
COUNTERS = ("launches", "captured", "waits", "captures", "replays")


class State(ctypes.Structure):
    """The counters and switches that stub/stub.h describes."""

    _fields_ = (
        *((name, ctypes.c_long) for name in (*COUNTERS, "dry")),
        ("on_download", OnDownload),
    )


stub = ctypes.CDLL(str(library()), ctypes.RTLD_GLOBAL)
stub.sim_memory_type.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
state = State.in_dll(stub, "sim_state")
