import pytest
import torch
import torchvision
from mmdet.models.task_modules import MaxIoUAssigner
from mmengine.structures import InstanceData
from torch.utils._python_dispatch import TorchDispatchMode

from mmvisreason.ops import assign, nms, ragged
from mmvisreason.ops.nms import suppress
from mmvisreason.ops.sample import sample
from tests.forms import device  # noqa: F401


def lattice_boxes(*shape):
    """Boxes on so coarse a grid that equal overlaps are common."""
    low = torch.randint(8, (*shape, 2)) * 10.0
    return torch.cat([low, low + torch.randint(5, (*shape, 2)) * 10], dim=-1)


def loose_boxes(*shape):
    low = torch.rand(*shape, 2) * 60
    return torch.cat([low, low + 5 + torch.rand(*shape, 2) * 40], dim=-1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("thresholds", [(0.7, 0.3, 0.3), (0.5, 0.5, None), (0.5, 0.4, 0.0)])
def test_assignment_is_mmdets(monkeypatch, seed, thresholds, device):
    monkeypatch.setattr(assign, "_PAIRS_AT_ONCE", 5 * 100 * 300)
    torch.manual_seed(seed)
    priors, valid = lattice_boxes(5, 300), torch.rand(5, 300) < 0.9
    objects = [lattice_boxes(count) for count in (0, 3, 230, 20, 0)]
    crowds = [lattice_boxes(count) for count in (0, 0, 1, 3, 0)]
    real = ragged.mask_of(list(map(len, objects)), 230)
    given = [x.to(device) for x in (priors, valid, ragged.pad(objects), real)]
    given[1] = given[1] & ~assign.in_crowds(given[0], ragged.pad(crowds).to(device), 0.5)
    found = assign.assign(*given, *thresholds).cpu()
    positive, negative, low = thresholds
    stock = MaxIoUAssigner(
        positive, negative, low, ignore_iof_thr=0.5, match_low_quality=low is not None
    )
    for i, own in enumerate(objects):
        truth = InstanceData(bboxes=own, labels=torch.zeros(len(own), dtype=torch.long))
        candidates = InstanceData(priors=priors[i, valid[i]])
        expected = stock.assign(candidates, truth, InstanceData(bboxes=crowds[i])).gt_inds - 1
        assert torch.equal(found[i, valid[i]], expected)
    assert (found[~valid] == assign.IGNORED).all()


def test_assignment_memory_does_not_grow_with_objects_or_images():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor):
                self.size = max(self.size, result.nbytes)
            return result

    priors = torch.empty(4, 268_569, 4, device="meta")
    objects = torch.empty(4, 500, 4, device="meta")
    with Largest() as largest:
        assign.assign(priors, priors[..., 0] > 0, objects, objects[..., 0] > 0, 0.7, 0.3, 0.3)
    assert largest.size < 256 * 2**20


@pytest.mark.parametrize(("positives", "negatives"), [(10, 25), (2, 25), (10, 3), (0, 0)])
def test_sampling_is_uniform_within_mmdets_quotas(positives, negatives):
    torch.manual_seed(0)
    kinds = [0] * positives + [assign.NEGATIVE] * negatives + [assign.IGNORED] * 20
    matches = torch.tensor(kinds).expand(4000, -1)
    index, drawn = sample(matches, size=16, max_positives=4)
    kept = min(positives, 4), min(negatives, 16 - min(positives, 4))
    layout = [0] * kept[0] + [assign.NEGATIVE] * kept[1] + [assign.IGNORED] * (16 - sum(kept))
    assert (drawn == torch.tensor(layout)).all()
    assert (index[:, : sum(kept)].sort().values.diff() > 0).all()
    rate = index[drawn != assign.IGNORED].bincount(minlength=len(kinds)) / len(matches)
    expected = [kept[0] / max(positives, 1)] * positives + [kept[1] / max(negatives, 1)] * negatives
    assert (rate - torch.tensor(expected + [0] * 20)).abs().max() < 0.03


@pytest.mark.parametrize("threshold", [0.0, 0.31, 0.5, 0.7])
@pytest.mark.parametrize("make", [lattice_boxes, loose_boxes])
def test_nms_is_torchvisions_on_the_valid_boxes(make, threshold, device, monkeypatch):
    monkeypatch.setattr(nms, "_PAIRS_AT_ONCE", 2 * 704**2)
    torch.manual_seed(0)
    boxes, valid = make(3, 700), torch.rand(3, 700) < torch.tensor([[1], [0.5], [0]])
    boxes[~valid] = torch.nan
    kept = suppress(boxes.to(device), valid.to(device), threshold).cpu()
    for own, mask, marks in zip(boxes, valid, kept, strict=True):
        index = mask.nonzero()[:, 0]
        expected = index[torchvision.ops.nms(own[index], -index.float(), threshold)]
        assert marks.nonzero()[:, 0].equal(expected)


def test_nms_follows_a_chain_of_any_length(device):
    boxes = torch.tensor([0, 0, 10, 10]) + torch.arange(101)[:, None] * torch.tensor([2.0, 0, 2, 0])
    kept = suppress(boxes[None].to(device), torch.ones(1, 101, dtype=torch.bool).to(device), 0.5)
    assert kept[0].tolist() == [place % 2 == 0 for place in range(101)]
