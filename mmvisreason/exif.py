"""How an image's EXIF tag changes what OpenCV decodes."""

from contextlib import suppress

from PIL import ExifTags, Image

MIRRORED_OR_TURNED, QUARTER_TURNS = range(2, 9), range(5, 9)


def orientation(image: Image.Image) -> int | None:
    """Return the tag from the header alone."""
    with suppress(Exception):  # Broken EXIF data fails in many ways, and the decoder ignores it.
        if "exif" in image.info:
            return image.getexif().get(ExifTags.Base.Orientation)
    return None
