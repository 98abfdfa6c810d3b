import numpy as np
import torch
from mmengine.structures import InstanceData

from mmvisreason.visualization.detections import paint


def test_only_confident_detections_are_drawn_and_in_their_place():
    masks = torch.zeros(2, 120, 160, dtype=torch.bool)
    masks[0, 30:60, 20:60] = masks[1, 80:110, 110:150] = True
    found = InstanceData(
        bboxes=torch.tensor([[20.0, 20, 60, 60], [110, 80, 150, 110]]),
        scores=torch.tensor([0.9, 0.1]),
        labels=torch.tensor([0, 0]),
        masks=masks,
    )
    painted = paint(np.zeros((120, 160, 3), np.uint8), found, ["$x_1$"]).any(2)
    assert painted.shape == (360, 480)
    assert painted[90:180, 60:180].all()
    assert not painted[200:].any()
    assert not paint(np.zeros((120, 160, 3), np.uint8), found[1:], ["a"]).any()
