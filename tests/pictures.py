"""Spoil a generated scene's image in the ways that real ones are spoiled."""

import struct
import zlib

from PIL import ExifTags, Image


def as_jpeg(path, orientation=None):
    """Rewrite it as a JPEG under the same name. Decoders go by the content."""
    exif = Image.Exif()
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    Image.open(path).convert("RGB").save(path, "JPEG", exif=exif)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-500])


def cut_short_jpeg(path):
    as_jpeg(path)
    cut_short(path)


def zero_the_middle(path):
    data = path.read_bytes()
    middle = len(data) // 2
    path.write_bytes(data[:middle] + bytes(200) + data[middle + 200 :])


def claim_size(path, side):
    """Give a PNG the header of a huge image."""
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "web page": lambda path: path.write_text("<html>403</html>"),
    "cut PNG": cut_short,
    "cut JPEG": cut_short_jpeg,
}
