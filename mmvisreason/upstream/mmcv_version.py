"""mmdet 3.3 refuses mmcv 2.2.0, which came out after it and works with it.

That is the compiled mmcv which conda-forge builds for today's PyTorch. It passes for its own
pre-release for as long as mmdet looks.
"""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def accepted() -> Iterator[None]:
    """Surround the import of ``mmdet``."""
    import mmcv

    version = mmcv.__version__
    mmcv.__version__ = "2.2.0rc0" if version == "2.2.0" else version
    try:
        yield
    finally:
        mmcv.__version__ = version
