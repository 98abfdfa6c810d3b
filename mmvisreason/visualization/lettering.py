"""Users' names as legible text, in any script and never as markup."""

import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.ft2font import FT2Font

from mmvisreason.problems import warn
from mmvisreason.text import printable

_FIRST_FAMILY = "DejaVu Sans"  # Matplotlib's own: Latin, Greek, Cyrillic, Arabic and Hebrew.
_CJK_PACKAGE = "noto_cjk_sans_otc"
_LONGEST = 28  # Characters.
_lock = threading.RLock()  # Pictures are painted on several threads.


@cache
def _font_files() -> list[str]:
    """List the fonts, plain sans-serif ones first. Matplotlib's own list may be out of date."""

    def oddity(file: str) -> tuple[bool, bool, str]:
        name = Path(file).name.lower()
        return any(word in name for word in ("bold", "italic", "oblique")), "sans" not in name, name

    package = find_spec(_CJK_PACKAGE)
    packaged = Path(package.origin).parent.glob("*.ttc") if package and package.origin else []
    installed = sorted(font_manager.findSystemFonts(), key=oddity)
    return [font_manager.findfont(_FIRST_FAMILY), *map(str, packaged), *installed]


@cache
def _characters(file: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):  # Such as a damaged file.
        font = FT2Font(file)
        # A last-resort font draws a box for everything.
        if font.scalable and "lastresort" not in font.family_name.lower().replace(" ", ""):
            return frozenset(font.get_charmap())
    return frozenset()


@cache
def _register(file: str) -> str:
    font_manager.fontManager.addfont(file)
    return FT2Font(file).family_name


@cache
def _family(character: str) -> str | None:
    if character.isascii():
        return _FIRST_FAMILY
    with _lock:
        file = next((file for file in _font_files() if ord(character) in _characters(file)), None)
        return _register(file) if file else None


def _families(texts: Iterable[str]) -> list[str]:
    found = filter(None, map(_family, sorted(set("".join(texts)))))
    return list(dict.fromkeys([_FIRST_FAMILY, *found]))


@cache
def _ask_for_fonts() -> None:
    what = "No installed font has the letters of some names, so pictures show their code points"
    warn("", what, "Install one that has, as with `apt-get install fonts-noto`")


@lru_cache(maxsize=2**14)
def legible(name: str, longest: int = _LONGEST) -> str:
    """Shorten a name in its middle, and spell out any character that no font has."""
    name = printable(name)
    if len(name) > longest:
        name = f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"
    if not all(map(_family, name)):
        _ask_for_fonts()
    return "".join(c if _family(c) else ascii(c)[1:-1] for c in name)


def lettering(texts: Iterable[str]) -> AbstractContextManager:
    """Return the context in which to make a figure that shows these ``legible`` texts."""
    ours = {"font.family": _families(texts), "font.size": 10, "text.parse_math": False}
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    return matplotlib.rc_context(defaults | ours)  # type: ignore[arg-type]


@lru_cache(maxsize=2**12)
def ink(text: str, size: int) -> np.ndarray:
    """Return the (H, W) uint8 coverage of a ``legible`` line. H depends on ``size`` alone."""
    with _lock:
        font = font_manager.FontProperties(_families([text]), size=size)
        width = RendererAgg(1, 1, 72).get_text_width_height_descent(text, font, False)[0]
        margin = size // 5
        canvas = RendererAgg(int(width) + 2 * margin + 1, round(1.4 * size), 72)
        canvas.draw_text(canvas.new_gc(), margin, round(1.05 * size), text, font, 0)
        return np.asarray(canvas.buffer_rgba())[..., 3].copy()
