"""The reasoning inside a detector and inside the region classifier."""

import copy
import json

import pytest
import torch
import torchvision
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi

from mmvisreason.config.loading import load_config
from mmvisreason.errors import InputError
from mmvisreason.models.rcnn.batch import Frames, Proposals
from mmvisreason.ops import forms
from mmvisreason.ops.pyramid import Pyramid
from tests.models.rcnn.support import CLASSES, build, random_batch, small_config, step
from tests.models.rcnn.test_step import DEVICES, counted_step

SHAPES = dict(edges=[4, 3], weights=[4], names=[2, 1], vectors=[CLASSES, 0])
REASONING = dict(
    local_module=dict(channels=8, hidden=16, clamp=True, widen=True),
    global_module=dict(channels=8, hidden=16, graph=dict(shapes=SHAPES)),
)
BACKBONES = {
    "ours": dict(type="mmvisreason.ResNet", depth=14, base_channels=8, norm_eval=True),
    "mmdet's": dict(type="ResNet", depth=18, base_channels=16, norm_eval=True),
}


def detector(masks=False, head=(), **reasoning):
    cfg = small_config(masks)
    cfg.roi_head.update(
        dict(type="mmvisreason.IVRRoIHead", context_size=10, reasoning=REASONING | reasoning),
        **dict(head),
    )
    return cfg


def region_classifier(backbone="ours", **changes):
    cfg = load_config("ivr_r50_coco").model
    cfg.pop("backbone"), cfg.pop("reasoning")
    return (
        dict(cfg, num_classes=CLASSES, backbone=BACKBONES[backbone], reasoning=REASONING) | changes
    )


HOSTS = {"detector": lambda: detector(masks=True), "classifier": region_classifier}


@torch.no_grad()
def predict(model, batch):
    for index, sample in enumerate(batch["data_samples"]):
        sample.set_metainfo(dict(img_id=index))
    return [image.pred_instances for image in model.eval().test_step(batch)]


def test_untrained_it_gives_the_plain_detections():
    plain, model = build(small_config()), build(detector(masks=True))
    trained = predict(model, random_batch((2, 3)))
    fresh = MODELS.build(copy.deepcopy(detector(masks=True)) | dict(_scope_="mmdet"))
    model.roi_head.reasoning.load_state_dict(fresh.roi_head.reasoning.state_dict())
    model.load_state_dict(plain.state_dict(), strict=False)
    found, wanted = (predict(own, random_batch((2, 3))) for own in (model, plain))
    for ours, theirs, other in zip(found, wanted, trained, strict=True):
        assert len(theirs) == 10
        torch.testing.assert_close(dict(ours.items()), dict(theirs.items()), rtol=0, atol=0)
        assert not other.scores.equal(theirs.scores)


def test_the_context_is_the_same_whatever_the_truth_and_in_testing():
    model, seen = build(detector()), []
    model.roi_head.reasoning.register_forward_hook(
        lambda _, inputs, out: seen.append((inputs[0].boxes[:20], inputs[0].trust, out.memories))
    )
    model.train_cfg.rpn_proposal.update(model.test_cfg.rpn)
    for objects in [(1, 0), (6, 9)]:
        batch = random_batch((2, 3))
        batch["data_samples"] = random_batch(objects, seed=1)["data_samples"]
        step(model, batch)
    predict(model, random_batch((2, 3)))
    torch.testing.assert_close(seen[0], seen[1])
    torch.testing.assert_close(seen[0], seen[2], rtol=1e-3, atol=1e-3)


def test_the_context_is_the_most_object_like_after_suppression():
    model = build(detector())
    images, samples = model.data_preprocessor(random_batch((2, 3))).values()
    x = model.extract_feat(images)
    proposals = model.rpn_head.predict(x, samples)
    context = model.roi_head.choose_context(Pyramid(x), Proposals.of(proposals))
    proposals = [own.bboxes for own in proposals]
    logits = model.roi_head._bbox_forward(x, bbox2roi(proposals))["cls_score"]
    parts = logits.split([len(own) for own in proposals])
    found = zip(context.slots.boxes, context.outputs["cls_score"].split(10), strict=True)
    for boxes, own, (chosen, scores) in zip(proposals, parts, found, strict=True):
        best = torchvision.ops.nms(boxes, 1 - own.softmax(1)[:, -1], 0.5)[:10]
        torch.testing.assert_close((chosen, scores), (boxes[best], own[best]))


@pytest.mark.parametrize("train_features", [False, True])
@pytest.mark.parametrize("host", HOSTS)
def test_the_baseline_learns_as_it_would_alone(host, train_features):
    reasoning = REASONING | dict(train_features=train_features)
    if host == "detector":
        configs = small_config(masks=False), detector(**reasoning)
    else:
        configs = region_classifier(reasoning=None), region_classifier(reasoning=reasoning)
    plain, model = map(build, configs)
    model.load_state_dict(plain.state_dict(), strict=False)
    for own in (plain, model):
        torch.manual_seed(0)
        step(own, random_batch((2, 3)))
    grads = {name: parameter.grad for name, parameter in model.named_parameters()}
    same = [parameter.grad.equal(grads[name]) for name, parameter in plain.named_parameters()]
    assert all(same) != train_features


@pytest.mark.parametrize("objects", [(0, 0), (0, 3)])
@pytest.mark.parametrize("host", [*HOSTS, "no proposals"])
def test_every_parameter_has_a_gradient_without_objects(host, objects):
    cfg = HOSTS.get(host, detector)()
    if host == "no proposals":
        cfg.train_cfg.rpn_proposal.min_bbox_size = cfg.test_cfg.rpn.min_bbox_size = 999
    model = build(cfg)
    assert step(model, random_batch(objects))["loss"].isfinite()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert len(predict(model, random_batch(objects))) == 2


def test_host_waits_do_not_grow_with_the_regions(monkeypatch):
    monkeypatch.setattr(forms, "of", lambda tensor: "gpu")
    for size in (2, 50):
        assert counted_step(detector(head=dict(context_size=size)), [7, 7]).waits == 2  # NMS.
    assert counted_step(region_classifier(), [7, 30]).waits == 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("host", HOSTS)
def test_reduced_precision_is_close(host, dtype, device):
    model, terms = build(HOSTS[host]()).to(device), []
    for parameter in model.parameters():
        parameter.data *= 0.5
    for enabled in (False, True):
        torch.manual_seed(0)
        with torch.autocast(device, dtype, enabled):
            terms.append(step(model, random_batch((4, 2), shapes=[(64, 96), (48, 64)])))
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    for name in ("loss_local", "loss_global", "loss_final"):
        torch.testing.assert_close(terms[1][name], terms[0][name], rtol=0.05, atol=0)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_the_crops_come_from_the_stage_before_the_last(backbone):
    model, images = build(region_classifier(backbone)), torch.randn(1, 3, 64, 96)
    wanted = model.backbone(images)[-2]
    torch.testing.assert_close(model.extract_feat(images), wanted)
    assert model.stride == 96 // wanted.shape[3]


@pytest.mark.slow
def test_the_classifier_recomputes_blocks_and_compiles_when_asked():
    cfg = region_classifier()
    cfg["backbone"] = cfg["backbone"] | dict(with_cp=True)
    model, calls, graphs = build(cfg), [], []
    model.backbone.layer4[0].register_forward_pre_hook(lambda *_: calls.append(1))
    step(model, random_batch((2, 3)))
    assert len(calls) == 2
    model = build(region_classifier())
    model.compile_static(backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    step(model, random_batch((2, 3)))
    assert len(graphs) == 1


@pytest.mark.parametrize(
    "cfg",
    [
        lambda: detector(residual=False),
        lambda: detector(local_module=False),
        lambda: region_classifier(reasoning=False),
    ],
)
def test_switches_without_a_meaning_are_refused(cfg):
    with pytest.raises(InputError, match=r"residual|None to leave it out"):
        build(cfg())


def test_predictions_are_in_the_files_pixels_and_crowds_are_optional():
    batch = random_batch((4, 2))
    for sample in batch["data_samples"]:
        sample.ignored_instances.labels = torch.tensor([3])
    first, _ = predict(build(region_classifier()), copy.deepcopy(batch))
    sample = batch["data_samples"][0]
    scale = torch.tensor(sample.scale_factor * 2)
    torch.testing.assert_close(first.bboxes * scale, sample.gt_instances.bboxes)
    assert first.stages == ["baseline", "local_1", "global_1", "local_2", "global_2", "final"]
    assert first.labels.equal(first.probabilities[:, -1].argmax(1))
    crowded, _ = predict(build(region_classifier(crowds=True)), batch)
    assert crowded.truth.tolist() == [*first.truth.tolist(), 3]


def test_missing_regions_go_before_or_after_the_reasoning():
    def run(missing=None, batch=None):
        return predict(build(region_classifier(missing=missing)), batch or random_batch([30]))[0]

    whole, pre, post = run(), run(dict(share=0.5)), run(dict(share=0.5, mode="post"))
    assert pre.index.equal(post.index) and 5 < len(pre) < 25 and pre.given == 30
    torch.testing.assert_close(post.probabilities, whole.probabilities[post.index])
    batch = random_batch([30])
    batch["data_samples"][0].gt_instances = batch["data_samples"][0].gt_instances[pre.index]
    torch.testing.assert_close(pre.probabilities, run(batch=batch).probabilities)
    assert not torch.allclose(pre.probabilities, post.probabilities)


def test_regions_that_no_proposal_finds_go_missing(tmp_path):
    boxes = predict(build(region_classifier()), random_batch((3, 2)))[0].bboxes.tolist()
    found = [[x, y, (u - x) * share, v - y] for (x, y, u, v), share in zip(boxes, (1, 0.7, 0.95))]  # noqa: B905
    path = tmp_path / "results.json"
    path.write_text(json.dumps([dict(image_id="0", category_id=1, score=1, bbox=b) for b in found]))
    model = build(region_classifier(missing=dict(proposals=str(path), min_iou=0.9)))
    assert [own.index.tolist() for own in predict(model, random_batch((3, 2)))] == [[0, 2], []]


def test_explanations_hold_what_was_predicted():
    model = build(region_classifier())
    found = predict(model, random_batch((4, 2)))
    explained = model.explain(*model.data_preprocessor(random_batch((4, 2))).values())
    for own, wanted, cells in zip(explained, found, [(8, 10), (6, 11)], strict=True):
        torch.testing.assert_close(
            (own.boxes, own.probabilities), (wanted.bboxes, wanted.probabilities)
        )
        assert own.memory.shape == (2, *cells) and own.edges.shape == (len(wanted), len(wanted), 5)

    model = build(detector()).eval()
    images, samples = model.data_preprocessor(random_batch((4, 2))).values()
    x, metas = model.extract_feat(images), [sample.metainfo for sample in samples]
    proposals = model.rpn_head.predict(x, samples)
    own = model.roi_head.explain(x, proposals, samples)[0]
    logits = model.roi_head.score_proposals(
        Pyramid(x), Proposals.of(proposals), Frames.of(metas, images.device)
    )["cls_score"]
    boxes = own.boxes * torch.tensor(samples[0].scale_factor * 2)
    rows = torch.cdist(boxes, proposals[0].bboxes, p=1).argmin(1)
    torch.testing.assert_close(own.probabilities[:, -1], logits[rows].softmax(1), rtol=0, atol=1e-3)


def test_too_many_regions_and_other_backbones_are_refused():
    with pytest.raises(InputError, match="over 2000 regions"):
        predict(build(region_classifier()), random_batch([2001], shapes=[(16, 16)]))
    with pytest.raises(InputError, match="last stage of a ResNet"):
        build(region_classifier() | dict(backbone=dict(type="mmvisreason.RLAResNet", depth=14)))
