import pytest
import torch
from mmdet.models.task_modules import MaxIoUAssigner
from mmengine.structures import InstanceData

from mmvisreason.engine.assigning import assign_in_chunks


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [dict(min_pos_iou=0.3), dict(match_low_quality=False), {}])
def test_the_matches_are_mmdets(seed, options):
    def boxes(count):
        corner = torch.randint(200, (count, 2)).float()
        return torch.cat([corner, corner + torch.randint(4, 40, (count, 2))], 1)

    torch.manual_seed(seed)
    priors = InstanceData(priors=boxes(3000))
    objects = InstanceData(bboxes=boxes(250), labels=torch.randint(9, (250,)))
    head = torch.nn.Module()
    head.assigner = MaxIoUAssigner(0.5, 0.4, **options)
    expected = head.assigner.assign(priors, objects)
    assign_in_chunks(head)
    assert "assign" in vars(head.assigner)
    found = head.assigner.assign(priors, objects)
    for field in ("gt_inds", "labels", "max_overlaps"):
        torch.testing.assert_close(getattr(found, field), getattr(expected, field))
