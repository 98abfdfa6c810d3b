from collections import Counter
from importlib.util import find_spec
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from pycocotools import mask as mask_tools

from mmvisreason.errors import InputError
from mmvisreason.visualization import DrawDetections, charts
from mmvisreason.visualization.lettering import ink, legible
from mmvisreason.visualization.painting import Painting, paint

pytestmark = pytest.mark.filterwarnings("error:Glyph")


def test_only_confident_detections_are_drawn_and_in_their_place():
    masks = np.zeros((2, 120, 160), bool)
    masks[0, 30:60, 20:60] = masks[1, 80:110, 110:150] = True
    boxes = np.array([[20.0, 20, 60, 60], [110, 80, 150, 110]])
    found = SimpleNamespace(bboxes=boxes, scores=[0.9, 0.1], labels=[0, 0], masks=masks)
    image = np.zeros((120, 160, 3), np.uint8)
    picture = paint(image, found, ["$x_1$"])
    assert picture.shape == (360, 480, 3)
    assert picture[90:180, 60:180].any(2).all()
    assert not picture[200:].any()
    assert not paint(image, found, ["a"], min_score=0.95).any()
    found.masks = [mask_tools.encode(np.asfortranarray(mask)) for mask in masks]
    assert np.array_equal(paint(image, found, ["$x_1$"]), picture)


def test_captions_never_cover_one_another():
    def captioned(count):
        painting = Painting(np.zeros((480, 480), np.uint8))
        for _ in range(count):
            painting.caption((470, 100, 479, 200), ["a long name"], (255, 255, 255))
        return painting.picture.any((1, 2)).sum()

    assert captioned(3) == 3 * captioned(1) > 0
    assert captioned(50) == captioned(6)


def test_names_are_never_markup():
    assert ink("$x_1$", 20).shape[1] > ink("x_1", 20).shape[1] + 20
    names = ["$\\broken{$", "_hidden", "a/b\nc", "$x_1$"]
    with matplotlib.rc_context({"text.usetex": True}):  # As a user's matplotlibrc may say.
        curves = dict.fromkeys(range(4), np.linspace(1, 0, 101))
        assert charts.precision_chart(curves, {}, list(map(legible, names)), "").std() > 0


@pytest.mark.skipif(not find_spec("noto_cjk_sans_otc"), reason="installed without its font")
def test_chinese_japanese_and_korean_have_their_own_glyphs():
    assert legible("猫 ねこ 고양이") == "猫 ねこ 고양이"
    assert len({ink(character, 20).tobytes() for character in "猫狗ねこ고양"}) == 6


def test_a_character_that_no_font_has_is_spelled_out():
    assert legible("a\U000f0001") == "a\\U000f0001"
    assert legible("a" * 50 + "z", 10) == "aaaaa…aaaz"


def test_thousands_of_classes_give_charts_of_a_screens_size():
    classes = [f"class {label}" for label in range(1484)]
    scores = dict(enumerate(np.linspace(0, 1, 1484)))
    pairs = Counter({(label, (label * 7) % 1484 - 1): label for label in range(1, 1484)})
    ap = charts.ap_chart(dict(Boxes=scores), {}, classes)
    assert max(*ap.shape, *charts.confusion_chart(pairs, classes, "").shape) < 1400


def test_show_without_a_screen_is_a_clear_fault(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="--show-dir"):
        DrawDetections(None, wait_time=1)
