import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from mmvisreason.models.vsram.sensor import Sensor, cut, to_boxes

IMAGES = torch.randn(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def same(glimpse):
    return torch.tensor(glimpse).float().expand(len(IMAGES), 1, 3)


def test_the_whole_glimpse_is_the_image():
    torch.testing.assert_close(cut(IMAGES, same([0, 0, 1]), 32, 1), IMAGES)


def test_a_glimpse_is_its_box_and_reads_zero_outside():
    glimpses = torch.tensor([[-0.5, 0.25, 0.25], [1, -1, 0.25]]).expand(4, 2, 3)
    assert to_boxes(glimpses[0], 32, 64).tolist() == [[8, 16, 24, 24], [56, -4, 72, 4]]
    inside, corner = cut(IMAGES, glimpses, 8, 0.25).unflatten(0, (4, 2)).unbind(1)
    torch.testing.assert_close(inside, IMAGES[..., 16:24, 4:12])
    torch.testing.assert_close(corner, F.pad(IMAGES[..., :4, 28:], (0, 4, 4, 0)))


@pytest.mark.parametrize("shrink", [2, 4, 8])
def test_shrinking_averages_every_pixel(shrink):
    glimpse = cut(IMAGES, same([0, 0, 1]), 32 // shrink, 1)
    torch.testing.assert_close(glimpse, F.avg_pool2d(IMAGES, shrink))


def test_a_retina_doubles_its_squares():
    seen = Sensor(8, scales=3).read(lambda x: x, IMAGES, same([0, 0, 0.25]), 0.25)
    squares = [IMAGES[..., 12:20, 12:20], IMAGES[..., 8:24, 8:24], IMAGES]
    torch.testing.assert_close(seen, torch.cat([F.adaptive_avg_pool2d(x, 8) for x in squares], 1))


def test_native_glimpses_equal_slices_run_one_at_a_time_and_cost_their_area():
    torch.manual_seed(0)
    conv, sensor = torch.nn.Conv2d(3, 5, 3, padding=1), Sensor(32, native_step=8)

    def extract(x):
        return conv(x).relu().mean((2, 3))

    sides = torch.tensor([[0.9, 0.05], [0.3, 0.55], [0.7, 1.0], [0.45, 0.2]])
    glimpses = sensor.snap(F.pad(sides[..., None], (2, 0)))
    pixels = [32, 8, 8, 16, 24, 32, 16, 8]
    assert (glimpses[..., 2] * 32).flatten().tolist() == pixels
    with FlopCounterMode(display=False) as counter:
        batched = sensor.read(extract, IMAGES, glimpses, 1)
    assert counter.get_total_flops() == 2 * conv.weight.numel() * sum(side**2 for side in pixels)
    for index, side in enumerate(pixels):
        middle = slice(16 - side // 2, 16 + side // 2)
        torch.testing.assert_close(
            batched[index], extract(IMAGES[None, index // 2, :, middle, middle])[0]
        )
