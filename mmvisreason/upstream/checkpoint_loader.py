"""MMEngine cannot read its own checkpoints, now that ``torch.load`` is weights-only.

They hold log buffers pickled through ``getattr``, which must never be allowed. Local files are
read with placeholders for such objects instead; a resumed stock run only loses its log history.
"""

from pathlib import Path
from types import ModuleType
from typing import Any


def load_local(filename: str, map_location: Any = None) -> Any:
    """Read a checkpoint on disk without running code from it."""
    from mmvisreason.upstream.unpickling import load_inert

    return load_inert(Path(filename).expanduser(), map_location)


def repair(checkpoint: ModuleType) -> None:
    """Edit ``mmengine.runner.checkpoint``."""
    checkpoint.CheckpointLoader.register_scheme("", load_local, force=True)
