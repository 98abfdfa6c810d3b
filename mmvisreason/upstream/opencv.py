"""``opencv-python`` links libGL and glib, which slim images lack. Say which packages hold them."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmvisreason.errors import RunError


class MissingLibraryError(RunError, ImportError):
    """OpenCV is installed, but a system library that it links is not."""


@contextmanager
def explained() -> Iterator[None]:
    """Replace the dynamic loader's message with the command that fixes it."""
    try:
        yield
    except ImportError as error:
        if "cannot open shared object file" not in str(error):
            raise
        library = str(error).partition(":")[0]
        raise MissingLibraryError(
            f"OpenCV needs {library}. Run `apt-get install libgl1 libglib2.0-0` "
            "(on Red Hat systems, `dnf install mesa-libGL glib2`)."
        ) from None
