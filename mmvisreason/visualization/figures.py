"""Matplotlib figures that are laid out in pixels, which is quicker than its layout engines."""

from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#777777"
_DPI = 100


class Sheet:
    """A white figure of ``width`` by ``height`` pixels. Places count from its top left corner.

    Make it inside ``text.lettering``.

    Attributes:
        page: Bare axes in those pixels, over all others.
    """

    def __init__(self, width: int, height: int, title: str) -> None:
        self._size = width, height
        self.figure = Figure((width / _DPI, height / _DPI), _DPI)
        self.page = self.axes(0, 0, width, height)
        self.page.set(xlim=(0, width), ylim=(height, 0), zorder=1)
        self.page.set_axis_off()
        self.write(width / 2, 22, title, size=13)

    def axes(self, x: float, y: float, width: float, height: float) -> Axes:
        """Add axes."""
        across, down = self._size
        return self.figure.add_axes(
            (x / across, 1 - (y + height) / down, width / across, height / down)
        )

    def write(self, x: float, y: float, text: str, **style: Any) -> None:
        """Add text, centred on a place unless ``style`` says otherwise."""
        style = {"ha": "center", "va": "center", **style}
        self.page.text(x, y, text, **style)

    def show(self, image: np.ndarray, x: float, y: float, width: int, height: int) -> None:
        """Fit a BGR or grey uint8 image into a box, in the middle of its top."""
        zoom = min(width / image.shape[1], height / image.shape[0])
        size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        image = cv2.cvtColor(image, cv2.COLOR_BGR2RGBA if image.ndim == 3 else cv2.COLOR_GRAY2RGBA)
        left, bottom = round(x + (width - size[0]) / 2), round(self._size[1] - y - size[1])
        self.figure.figimage(image, left, bottom, zorder=-1)

    def picture(self) -> np.ndarray:
        """Return the (H, W, 3) BGR pixels."""
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        pixels = cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2BGR)
        self.figure.clear()  # Or its images would wait for the collector of cycles.
        return pixels


def heat(image: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Lay (h, w) ``values`` from 0 to 1 over the whole of an image, from dark to bright."""
    levels = cv2.resize(values.astype(np.float32), image.shape[1::-1]).clip(0, 1)
    colours = cv2.applyColorMap((levels * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(image, 0.45, colours, 0.55, 0)
