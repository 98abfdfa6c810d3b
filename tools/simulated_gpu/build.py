"""Compile the stand-in for the CUDA runtime, once for each version of it and of torch."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

_HERE = Path(__file__).parent
_SITE = Path(find_spec("torch").origin).parents[1]  # type: ignore[union-attr, arg-type]
_HEADERS = [_SITE / "nvidia/cu13/include", _SITE / "triton/backends/nvidia/include"]
_CALLERS = ("c10_cuda", "torch_cuda", "torch_python", "caffe2_nvrtc")
_REPLACED = re.compile(r" ((?:__cuda|cuda[A-Z]|cu(?!File)[A-Z]|cublas)\w+)")


def what_is_missing() -> str | None:
    """Say why the simulated GPU cannot run here, if it cannot."""
    if not (shutil.which("gcc") and shutil.which("nm")):
        return "The simulated GPU needs gcc and nm. Install them."
    if not all(folder.is_dir() for folder in _HEADERS):
        return "The simulated GPU needs torch's CUDA 13 wheel, which PyPI has for Linux."
    return None


def _placeholders() -> str:
    """Return C in which each CUDA call that torch imports succeeds, unless the stub defines it."""
    callers = [_SITE / f"torch/lib/lib{name}.so" for name in _CALLERS]
    callers += _SITE.glob("torchvision/_C*.so")
    imports = subprocess.check_output(["nm", "-D", "--undefined-only", *callers], text=True)
    names = sorted(set(_REPLACED.findall(imports)))
    return "".join(f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in names)


def library() -> Path:
    """Return the compiled stub, which is kept beside Python's own compiled files."""
    sources = sorted(_HERE.glob("stub/*.[ch]"))
    inputs = [*sources, Path(__file__), _SITE / "torch/version.py"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    target = _HERE / "__pycache__" / f"libcuda-{digest[:16]}.so"
    if not target.is_file():
        target.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            placeholders, built = Path(folder, "placeholders.c"), Path(folder, target.name)
            placeholders.write_text(_placeholders())
            flags = ["-O1", "-Wall", "-shared", "-fPIC", "-fvisibility=protected"]
            flags += ["-Wl,-soname,libcuda.so.1", *(f"-isystem{path}" for path in _HEADERS)]
            code = [path for path in sources if path.suffix == ".c"]
            subprocess.run(["gcc", *flags, *code, placeholders, "-o", built], check=True)
            built.replace(target)  # Several processes may be building it.
    return target
