import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.runner import Runner

from mmvisreason.errors import InputError
from mmvisreason.models.acceleration import accelerated
from mmvisreason.ops import forms
from tests.models.rcnn.support import as_stock, build, random_batch, small_config, step
from tools.benchmarks.counters import count

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def counted_step(cfg, objects, device="cpu"):
    model = build(cfg).to(device)
    step(model, random_batch(objects))  # Fills the caches.
    batch = random_batch(objects)
    with count(device) as counts:
        step(model, batch)
    return counts


@pytest.mark.parametrize("images", [2, 8])
@pytest.mark.parametrize("masks", [False, True])
def test_the_gpus_form_waits_for_nms_and_for_the_number_of_masks(masks, images, monkeypatch):
    monkeypatch.setattr(forms, "of", lambda tensor: "gpu")
    assert counted_step(small_config(masks), [7] * images).waits == 1 + masks


def test_the_counter_sees_each_kind_of_wait_in_stock():
    kinds = counted_step(as_stock(small_config()), [7, 7]).waits_by_kind
    assert kinds["nms"] == 2
    assert kinds["unique"] == 8
    assert {"scalar read", "nonzero", "boolean indexing", "download", "blocking upload"} < set(
        kinds
    )


def test_operator_calls_do_not_grow_with_the_objects(monkeypatch):
    monkeypatch.setattr(forms, "of", lambda tensor: "gpu")
    cfg = small_config()
    many, few = (counted_step(cfg, [objects] * 2).operators for objects in (100, 2))
    assert abs(many - few) < 5


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_coordinates_stay_float32_under_autocast(device, dtype):
    changes = {"test_cfg.rcnn.max_per_img": 50, "test_cfg.rpn.nms.iou_threshold": 0.99}
    model = build(small_config(changes=changes)).to(device, memory_format=torch.channels_last)
    model.rpn_head.rpn_reg.weight.data.zero_()
    model.rpn_head.rpn_reg.bias.data.zero_()
    model.rpn_head.rpn_cls.bias.data[1] = -1000  # Square anchors have whole coordinates.
    batch = random_batch([4], shapes=[(64, 1333)])
    with torch.autocast(device, dtype):
        inputs, samples = model.data_preprocessor(batch, training=True).values()
        losses = model.loss(inputs, samples)
        features = model.extract_feat(inputs)
        (proposals,) = model.rpn_head.predict(features, samples)
        (found,) = model.roi_head.predict(features, [proposals], samples)
    sum(losses.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert features[0].dtype == dtype
    outputs = [*losses.values(), proposals.bboxes, proposals.scores, found.bboxes, found.scores]
    assert {output.dtype for output in outputs} == {torch.float32}
    # With zero deltas the proposals are anchors, to a precision that no half type has here.
    sizes = [level.shape[2:] for level in features]
    anchors = torch.cat(model.rpn_head.prior_generator.grid_priors(sizes, device=device))
    right = proposals.bboxes[:, 2]
    right = right[(right > 1024) & (right < 1333)]
    assert (right.frac() > 0.1).any()
    assert (right[:, None] - anchors[:, 2]).abs().amin(1).max() < 1e-3


@pytest.mark.parametrize("objects", [(0, 0), (2, 2)])
def test_every_parameter_has_a_gradient_without_positives_or_proposals(objects):
    changes = {
        "train_cfg.rpn_proposal.min_bbox_size": 999,
        "train_cfg.rcnn.sampler.add_gt_as_proposals": False,
    }
    model = build(small_config(changes=changes))
    assert step(model, random_batch(objects))["loss_mask"] == 0
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
@pytest.mark.parametrize("where", [(slice(None),), (0, 0, -1, -1)])
def test_non_finite_features_give_a_non_finite_loss(value, where):
    def spoil(module, inputs, levels):
        addend = torch.zeros_like(levels[0])
        addend[where] = value
        return (levels[0] + addend, *levels[1:])

    model = build(small_config())
    model.neck.register_forward_hook(spoil)
    assert not step(model, random_batch((2, 3)))["loss"].isfinite()
    with torch.no_grad():
        results = model.eval().test_step(random_batch((1, 1)))
    assert all(image.pred_instances.bboxes.isfinite().all() for image in results)


def test_the_whole_loss_is_traced_without_a_break_and_keeps_its_values():
    model, batch = build(small_config()), random_batch((2, 3))
    images, samples = model.data_preprocessor(batch, training=True).values()
    truth = model.truth(samples, images.device, slots=16)

    def losses(images, truth):
        stage = model.box_stage(images, truth)
        return stage.losses | model.roi_head.mask_losses(stage.pyramid, stage.for_masks, (16, 99))

    results = []
    for run in (losses, torch.compile(losses, backend="eager", fullgraph=True, dynamic=False)):
        torch.manual_seed(0)
        with accelerated(model):
            results.append(run(images, truth))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_the_static_part_compiles_whole_and_keeps_its_results():
    plain, compiled = build(small_config()), build(small_config())
    compiled.compile_static(backend="aot_eager", fullgraph=True, dynamic=False)
    terms = []
    for model in (plain, compiled):
        torch.manual_seed(0)
        terms.append(dict(step(model, random_batch((2, 3)))))
    torch.testing.assert_close(*terms)
    assert plain.state_dict().keys() == compiled.state_dict().keys()
    for a, b in zip(plain.parameters(), compiled.parameters(), strict=True):
        assert (a.grad - b.grad).norm() <= 1e-4 * b.grad.norm()


@pytest.mark.parametrize(
    ("key", "value", "stock"),
    [
        ("neck.add_extra_convs", True, "FPN"),
        ("neck.norm_cfg", dict(type="BN"), "FPN"),
        ("rpn_head.num_convs", 2, "RPNHead"),
        ("rpn_head.loss_cls.type", "FocalLoss", "RPNHead"),
        ("train_cfg.rpn.sampler.neg_pos_ub", 3, "RPNHead"),
        ("train_cfg.rcnn.assigner.gt_max_assign_all", False, "StandardRoIHead"),
        ("train_cfg.rcnn.sampler.type", "OHEMSampler", "StandardRoIHead"),
        ("roi_head.bbox_head.loss_bbox.type", "GIoULoss", "StandardRoIHead"),
        ("roi_head.mask_roi_extractor.roi_layer.aligned", False, "StandardRoIHead"),
        ("test_cfg.rcnn.nms.type", "soft_nms", "StandardRoIHead"),
        ("test_cfg.rcnn.nms.class_agnostic", True, "StandardRoIHead"),
        ("test_cfg.rcnn.mask_thr_binary", -1, "StandardRoIHead"),
        ("data_preprocessor.boxtype2tensor", False, "DetDataPreprocessor"),
    ],
)
def test_other_options_name_the_stock_class(key, value, stock):
    with pytest.raises(InputError, match=f"mmdet's '{stock}'"):
        build(small_config(changes={key: value}))


@pytest.mark.runs
def test_the_stock_runner_trains_every_part(tmp_path):
    batch = random_batch((2, 0, 3, 1))
    images = [dict(zip(batch, image, strict=True)) for image in zip(*batch.values(), strict=True)]
    model = build(small_config())
    before = [parameter.clone() for parameter in model.parameters()]
    model.init_weights = lambda: None
    Runner(
        model,
        str(tmp_path),
        train_dataloader=torch.utils.data.DataLoader(images, 2, collate_fn=pseudo_collate),
        train_cfg=dict(by_epoch=True, max_epochs=1),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.01)),
        randomness=dict(seed=0),
        default_scope=None,
        log_level="ERROR",
    ).train()
    for old, (name, new) in zip(before, model.named_parameters(), strict=True):
        assert new.isfinite().all(), name
        assert not torch.equal(old, new.cpu()), name
