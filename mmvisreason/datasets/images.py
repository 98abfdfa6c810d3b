"""Decode an image, or say why it cannot be used."""

import io
import warnings
from contextlib import suppress
from pathlib import Path

import cv2
import mmcv
import numpy as np
from PIL import Image

from mmvisreason.errors import InputError

MAX_PIXELS = 150_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
IGNORE_EXIF = (
    "If the labelling tool ignored EXIF rotation, set color_type='color_ignore_orientation' on "
    "LoadImageFromFile"
)

# Pillow only reads headers here, and warns from a lower limit than ours.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class BadImage(InputError):
    """One image cannot be used. ``damaged`` is false for a sound file of the wrong size."""

    def __init__(self, message: str, damaged: bool = True) -> None:
        super().__init__(message)
        self.damaged = damaged


def _is_too_large(data: bytes) -> bool:
    # Pillow's parsers fail in many ways, and the decoder has the last word on such a file.
    with suppress(Exception):
        try:
            with Image.open(io.BytesIO(data)) as header:
                return header.width * header.height > MAX_PIXELS
        except Image.DecompressionBombError:
            return True
    return False


def read_image(path: str | Path, color_type: str = "color") -> np.ndarray:
    """Return an (H, W, 3) BGR image, as mmcv's ``LoadImageFromFile`` does, or raise."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise BadImage(f"{path} cannot be read ({error.strerror})") from error
    if _is_too_large(data):
        raise BadImage(f"{path} is {TOO_LARGE}", damaged=False)
    with suppress(cv2.error):
        if (image := mmcv.imfrombytes(data, color_type)) is not None:
            return image
    raise BadImage(f"{path} is {'damaged, or not an image' if data else 'empty'}")


def size_fault(path: str, decoded: tuple, annotated: tuple | None) -> BadImage | None:
    """Compare two pairs of height and width."""
    if annotated in (None, decoded):
        return None
    message = f"{path} has height and width {decoded}, but is annotated as {annotated}"
    return BadImage(message, damaged=False)


def find_fault(path: str, annotated: tuple | None, color_type: str) -> BadImage | None:
    """Decode an image, and return what is wrong with it."""
    try:
        return size_fault(path, read_image(path, color_type).shape[:2], annotated)
    except BadImage as error:
        return error
