import pytest
import torch
from mmdet.structures import DetDataSample

from mmvisreason.apis import init_model
from mmvisreason.config.loading import load_config
from mmvisreason.engine import PrecisionOptimWrapper
from mmvisreason.engine.precision import autocast, keep_coordinates_exact
from tests.runs import load, train, write_config


def narrow(config):
    return {
        "model.backbone": dict(_delete_=True, type="mmvisreason.ResNet", depth=14, base_channels=4),
        "model.neck": dict(in_channels=[16, 32, 64, 128], out_channels=8),
        f"model.{config}": dict(in_channels=8, feat_channels=8),
    }


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("head", ["bbox_head", "rpn_head"])
def test_stock_heads_keep_exact_coordinates_on_a_wide_image(tmp_path, head, precision):
    """With no regression the detections are anchors, which half precision would round."""
    if head == "bbox_head":
        config = "retinanet_r50_coco"
    else:
        config = write_config(tmp_path, "", "mmdet::rpn/rpn_r50_fpn_1x_coco.py")
    model = init_model(load_config(config, narrow(head)))
    keep_coordinates_exact(model)
    for parameter in model.bbox_head.parameters():
        parameter.data.zero_()
    model.bbox_head.test_cfg.update(nms_pre=100_000, max_per_img=100_000, score_thr=0)
    model.bbox_head.test_cfg.nms.iou_threshold = 1.0
    if head == "bbox_head":
        model.bbox_head.retina_cls.bias.data[1::].fill_(-200)
    meta = dict(img_shape=(32, 1333), ori_shape=(32, 1333), scale_factor=(1.0, 1.0))
    boxes = []
    for mode in ("fp32", precision):
        with torch.no_grad(), autocast(torch.device("cpu"), mode):
            (found,) = model.predict(torch.zeros(1, 3, 32, 1344), [DetDataSample(metainfo=meta)])
        boxes.append(found.pred_instances.bboxes.unique(dim=0))
    assert boxes[0][:, 0].max() > 1200
    torch.testing.assert_close(*boxes, rtol=0, atol=0)


def test_a_first_step_that_the_scaler_skips_leaves_no_trace():
    weight = torch.nn.Parameter(torch.ones(64))
    optimizer = torch.optim.SGD([weight], lr=0.1, momentum=0.9, fused=True)
    wrapper = PrecisionOptimWrapper("fp16", optimizer=optimizer)
    wrapper.update_params((weight * torch.inf).sum())
    wrapper.update_params(weight.sum())
    torch.testing.assert_close(weight.data, torch.full([64], 0.9))


def test_steps_skipped_by_the_scaler_do_not_end_a_run(scenes, tmp_path):
    train(scenes, tmp_path, precision="fp16", max_iters=2, validate=False)
    assert load(tmp_path / "iter_2.pth")["optimizer"]["loss_scaler"]["scale"] < 2**16
