import pytest
import torch
from mmcv.cnn import ConvAWS2d, ConvWS2d
from mmdet.models.dense_heads.centernet_head import get_topk_from_heatmap
from mmdet.models.roi_heads.mask_heads import GridHead
from mmpretrain.models import VGG
from mmpretrain.models.backbones.hivit import PatchEmbed


@pytest.mark.parametrize("kind", [ConvWS2d, ConvAWS2d])
def test_standardised_weights_give_the_same_in_either_layout(kind):
    conv, x = kind(4, 5, 3), torch.randn(1, 4, 6, 6)
    expected = conv(x)
    torch.testing.assert_close(conv.to(memory_format=torch.channels_last)(x), expected)


def test_grid_points_are_the_same_in_either_layout():
    head, maps = GridHead(num_convs=1), torch.randn(2, 9, 28, 28)
    boxes, meta = torch.tensor([[1.0, 2, 30, 40]] * 2), dict(img_shape=(50, 50))
    layouts = (maps, maps.contiguous(memory_format=torch.channels_last))
    torch.testing.assert_close(*(head._predict_by_feat_single(m, boxes, meta) for m in layouts))


def test_centernets_peaks_are_found_in_a_channels_last_map():
    heat = torch.zeros(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    heat[0, 1, 2, 3] = 1
    assert [int(part) for part in get_topk_from_heatmap(heat, k=1)] == [1, 11, 1, 2, 3]


@pytest.mark.parametrize("build", [lambda: VGG(11, num_classes=3), lambda: PatchEmbed()])
def test_layers_that_view_their_own_output_keep_their_layout(build):
    with torch.device("meta"):
        network = torch.nn.Sequential(build()).to(memory_format=torch.channels_last)
        network(torch.empty(2, 3, 224, 224))
    assert all(parameter.is_contiguous() for parameter in network.parameters())
