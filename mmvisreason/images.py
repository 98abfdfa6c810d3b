"""Decode an image or say why it cannot be used, and write a picture."""

import io
import warnings
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from mmvisreason.errors import InputError
from mmvisreason.files import replacing

MIRRORED_OR_TURNED, QUARTER_TURNS = range(2, 9), range(5, 9)  # Values of the EXIF tag.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif"),
    *(".tif", ".tiff", ".ppm", ".pgm"),
)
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


def orientation(image: Image.Image) -> int | None:
    """Return the EXIF tag, which changes what OpenCV decodes, from the header alone."""
    with suppress(Exception):  # Broken EXIF data fails in many ways, and the decoder ignores it.
        if "exif" in image.info:
            return image.getexif().get(ExifTags.Base.Orientation)
    return None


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
    import mmcv  # It loads torch, which the converters do without.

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


def save_picture(picture: np.ndarray, path: Path) -> None:
    """Write a JPEG or a PNG, as the name says. Any other name gets ``.png`` added."""
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        path = path.with_name(f"{path.name}.png")
    with replacing(path) as file:
        file.write(cv2.imencode(path.suffix, picture)[1].tobytes())
