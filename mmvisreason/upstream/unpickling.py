"""Weights-only loading of files that also hold other objects, which become placeholders."""

import pickletools
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

_LEGACY_PICKLES = 4  # Magic number, protocol, system information, then the object.
_PYTHON2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class Inert:
    """Stands for any class or function that a pickle names. It keeps its arguments and no more."""

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        pass


class _Mapping:
    """Stands for dictionary subclasses, since torch fills only dictionaries of known types."""

    def __new__(cls, *args: Any) -> Any:
        return OrderedDict()


def _number(dtype: Inert, data: bytes) -> Any:
    """Turn a NumPy number, such as a best score, into Python's."""
    code = str(dtype.args[0])
    return np.frombuffer(data, code).item() if code[0] in "biuf" else Inert()


_STAND_INS: dict[str, Any] = {
    "numpy.core.multiarray.scalar": _number,
    "numpy._core.multiarray.scalar": _number,
    "mmengine.config.config.ConfigDict": _Mapping,
    "mmcv.utils.config.ConfigDict": _Mapping,
    "collections.defaultdict": _Mapping,
}


def _globals_in(stream: IO[bytes]) -> Iterator[str]:
    for opcode, argument, _ in pickletools.genops(stream):
        if opcode.name == "GLOBAL":
            module, _, name = str(argument).partition(" ")
            yield f"{_PYTHON2_MODULES.get(module, module)}.{name}"


def _named_globals(path: Path) -> set[str]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
        file.seek(0)
        if not zipped:
            return {name for _ in range(_LEGACY_PICKLES) for name in _globals_in(file)}
        with zipfile.ZipFile(file) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            with archive.open(f"{folder}/data.pkl") as stream:
                return set(_globals_in(stream))


def load_inert(path: Path, map_location: Any = "cpu") -> Any:
    """Load a file of ``torch.save``, in either format. Nothing that it names is imported or run."""
    # torch consults its own list first, so tensors and containers are not affected.
    stand_ins: list[Any] = [(_STAND_INS.get(name, Inert), name) for name in _named_globals(path)]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location=map_location, weights_only=True)
