"""Write pictures, and never over a user's images."""

from pathlib import Path

import cv2
import numpy as np

from mmvisreason.errors import InputError
from mmvisreason.files import make_writable, replacing

_MARK = ".drawn"


def is_ours(folder: Path) -> bool:
    """Tell whether ``claim`` has taken this folder."""
    return (folder / _MARK).is_file()


def claim(folder: Path, flag: str) -> None:
    """Take a new or empty folder for pictures that bear the names of images."""
    make_writable(folder, flag)
    if any(folder.iterdir()) and not is_ours(folder):
        raise InputError(
            f"{folder} holds files that pictures could replace. Pass another `{flag}`."
        )
    (folder / _MARK).touch()


def save_picture(picture: np.ndarray, path: Path) -> None:
    """Write a JPEG or a PNG, as the name says. Any other name gets ``.png`` added."""
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        path = path.with_name(f"{path.name}.png")
    with replacing(path) as file:
        file.write(cv2.imencode(path.suffix, picture)[1].tobytes())
