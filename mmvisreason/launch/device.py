"""Choose the device and the precision of a run."""

import ctypes
import os
import platform
from pathlib import Path

import torch

from mmvisreason.errors import InputError
from mmvisreason.launch import usable_cores

PRECISIONS = {
    "fp32": torch.float32,
    "tf32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
}
_GPU_REQUESTS = ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")
_DEVICE_FILES = Path("/dev")
_DRIVER_FILES = Path("/proc/driver/nvidia")
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


def _sign_of_gpu() -> str | None:
    """Say why this run is expected to use a GPU, if it is."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    for name in _GPU_REQUESTS:
        value = os.environ.get(name)
        if value and (name, value) != ("SLURM_GPUS_ON_NODE", "0"):
            return f"{name}={value}"
    return next((f"{path} exists" for path in _DEVICE_FILES.glob("nvidia[0-9]*")), None)


def _driver_line(pattern: str) -> str:
    """Return the first line of one of the kernel driver's status files."""
    file = next(_DRIVER_FILES.glob(pattern), None)
    return " ".join(file.read_text().partition("\n")[0].split()) if file else "not found"


def local_ranks() -> int:
    """Return the number of the job's ranks on this node."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def select_device() -> torch.device:
    """Return this rank's GPU, or the CPU where there is no sign of one."""
    sign = _sign_of_gpu()
    if sign is None and not torch.cuda.is_available():
        return torch.device("cpu")
    ranks, cards = local_ranks(), torch.cuda.device_count()
    if 0 < cards < ranks:
        raise InputError(
            f"{ranks} ranks need {ranks} GPUs, and this node shows {cards}. Ask for {cards}."
        )
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    try:
        torch.cuda.set_device(device)
        torch.ones(1, device=device).add_(1).item()
    except (RuntimeError, AssertionError, AttributeError) as error:  # The last two: a CPU wheel.
        raise InputError(
            f"A GPU is expected ({sign or 'torch sees one'}), but torch {torch.__version__} "
            f"(CUDA {torch.version.cuda}) cannot run on it: {str(error).partition(chr(10))[0]}\n"
            f"Driver: {_driver_line('version')}. Card: {_driver_line('gpus/*/information')}.\n"
            "CUDA 13 wheels need driver 580 and a Turing card or newer. For older ones, run "
            "`pip install --force-reinstall torch torchvision --index-url "
            "https://download.pytorch.org/whl/cu126`. To use the CPU, set CUDA_VISIBLE_DEVICES=''."
        ) from error
    return device


def resolve_precision(precision: str, device: torch.device) -> str:
    """Turn ``auto`` into the fastest precision that ``device`` computes natively."""
    if precision in PRECISIONS:
        return precision
    if precision != "auto":
        raise InputError(f"precision={precision!r} must be auto, {', '.join(PRECISIONS)}.")
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def cores_per_rank() -> int:
    """Return this rank's share of the cores that the job may use."""
    cores = usable_cores()
    if "SLURM_CPUS_PER_TASK" in os.environ and "TORCHELASTIC_RUN_ID" not in os.environ:
        return min(cores, int(os.environ["SLURM_CPUS_PER_TASK"]))  # The rank is a task.
    return max(1, cores // local_ranks())


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default each CPU feature map is paged in afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
