"""The environment that puts a process, and every Python process below it, on the simulated GPU."""

import os
from pathlib import Path

_HERE = Path(__file__).resolve().parent
_STARTUP = _HERE / "startup"
COMPILERS = ("inductor", "aot_eager")


def environment(
    gpus: int = 1, *, capability: int = 9, compiler: str = "inductor", dry: bool = False
) -> dict[str, str]:
    """Return the variables to add. ``python -m tools.simulated_gpu --help`` has the arguments."""
    # The caller's path comes before the working folder, so that it can name another checkout.
    path = [_STARTUP, *os.environ.get("PYTHONPATH", "").split(os.pathsep), Path.cwd()]
    return dict(
        PYTHONPATH=os.pathsep.join(map(str, filter(None, [*path, _HERE.parents[1]]))),
        PYTHONSAFEPATH="1",
        CUDA_VISIBLE_DEVICES=",".join(map(str, range(gpus))),
        SIMULATED_GPU_CAPABILITY=str(capability),
        SIMULATED_GPU_COMPILER=compiler,
        SIMULATED_GPU_DRY="1" * dry,
        MMVISREASON_GPU="1",  # Or else the tests hide the card.
        TORCH_DISABLE_NATIVE_JIT="1",  # A few of torch's operators have Triton forms too.
    )


def is_simulated() -> bool:
    """Say whether this process runs on the simulated GPU."""
    return bool(os.environ.get("SIMULATED_GPU_COMPILER") and os.environ["CUDA_VISIBLE_DEVICES"])
