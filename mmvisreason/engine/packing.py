"""Send a batch from a loader's worker as one buffer.

Each tensor would otherwise cost the main process a file descriptor, a mapping and a pinned copy.
"""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

_ALIGNMENT = 64  # Bytes.


class _Packer(pickle.Pickler):
    """Writes each tensor's place in the buffer in the tensor's stead."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.tensors: list[tuple[Tensor, tuple]] = []
        self.size = 0

    def persistent_id(self, obj: Any) -> tuple | None:
        if type(obj) is not Tensor or obj.layout != torch.strided or not obj.numel():
            return None
        place = (obj.dtype, tuple(obj.shape), self.size, obj.nbytes)
        self.tensors.append((obj, place))
        self.size += -(-obj.nbytes // _ALIGNMENT) * _ALIGNMENT
        return place


def _view(buffer: Tensor, place: tuple) -> Tensor:
    dtype, shape, start, size = place
    return buffer[start : start + size].view(dtype).view(shape)


class _Unpacker(pickle.Unpickler):
    def __init__(self, data: bytes, buffer: Tensor) -> None:
        super().__init__(io.BytesIO(data))
        self.buffer = buffer

    def persistent_load(self, pid: tuple) -> Tensor:
        return _view(self.buffer, pid)


@dataclass
class _Packed:
    buffer: Tensor
    rest: bytes

    def pin_memory(self) -> Any:
        """Called by the loader in the main process. Return the batch, with its tensors pinned."""
        buffer = self.buffer.pin_memory()
        return _Unpacker(self.rest, buffer).load()


@dataclass
class _Packing:
    collate: Callable[[list], Any]

    def __call__(self, samples: list) -> _Packed:
        packer = _Packer(file := io.BytesIO())
        packer.dump(self.collate(samples))
        buffer = torch.empty(max(packer.size, 1), dtype=torch.uint8)
        for tensor, place in packer.tensors:
            _view(buffer, place).copy_(tensor)
        return _Packed(buffer, file.getvalue())


def packing(loader: DataLoader) -> Callable[[list], Any]:
    """Return ``loader``'s collate function, with packing where workers feed a GPU."""
    packs = loader.num_workers and loader.pin_memory and torch.cuda.is_available()
    if not packs or isinstance(loader.collate_fn, _Packing):
        return loader.collate_fn
    return _Packing(loader.collate_fn)
