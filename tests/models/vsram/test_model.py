import pytest
import torch
from mmpretrain.structures import DataSample

from mmvisreason.errors import InputError
from mmvisreason.models.vsram import VSRAM

IMAGES = torch.randn(6, 3, 32, 32, generator=torch.Generator().manual_seed(0))
LABELS = torch.tensor([0, 1, 1, 0, 1, 0])
NATIVE = dict(
    backbone=dict(type="mmvisreason.ResNet", depth=14, base_channels=4, num_stages=1),
    neck=dict(type="mmpretrain.GlobalAveragePooling"),
    sensor=dict(pixels=32, native_step=8),
)
VARIANTS = dict(
    vsram={},
    ram=dict(core="relu", policy=dict(sides=0.25), first_side=0.25),
    native=NATIVE,
    episodes=dict(episodes=3, every_step=True),
    native_episodes=dict(NATIVE, episodes=2),
    one_step=dict(steps=1),
    one_relu_step=dict(steps=1, core="relu"),
)


def build(randomise=True, **options):
    torch.manual_seed(0)
    plain = dict(
        backbone=dict(type="mmvisreason.PixelLayer", in_features=3 * 4 * 4, channels=16),
        head=dict(type="mmpretrain.LinearClsHead", in_channels=16, num_classes=2),
        feature_channels=16,
        sensor=dict(pixels=4),
    )
    model = VSRAM(**plain | options).train()
    for parameter in model.policy.parameters() if randomise else ():
        torch.nn.init.normal_(parameter)
    return model


def total(terms):
    return sum(value for name, value in terms.items() if "loss" in name)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("options", [*VARIANTS.values(), dict(policy=dict(random=True))])
def test_every_parameter_gets_a_finite_gradient(options, bf16):
    model = build(**options)
    with torch.autocast("cpu", enabled=bf16):
        terms = model(IMAGES, LABELS, mode="loss")
        assert model.explain(IMAGES)["boxes"].dtype == torch.float32
    assert {value.dtype for value in terms.values()} == {torch.float32}
    assert ("loss_policy" in terms) == bool(list(model.policy.parameters()))
    total(terms).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("name", VARIANTS)
def test_testing_is_deterministic_and_the_same_one_image_at_a_time(name):
    model = build(**VARIANTS[name]).eval()
    found = model.explain(IMAGES)
    assert all(torch.equal(found[key], again) for key, again in model.explain(IMAGES).items())
    assert found["boxes"].shape == (6, model.steps, 4)
    torch.testing.assert_close(model(IMAGES).softmax(1), found["scores"])
    for index, image in enumerate(IMAGES):
        torch.testing.assert_close(model.predict(image[None])[0].pred_score, found["scores"][index])
        boxes = model.explain(image[None])["boxes"][0]
        torch.testing.assert_close(boxes, found["boxes"][index], atol=1e-3, rtol=0)


@pytest.mark.parametrize("options", [{}, NATIVE])
def test_an_images_episodes_read_that_image(options):
    model = build(**options).eval()
    expected = model.look(IMAGES).states.repeat_interleave(3, 0)
    torch.testing.assert_close(model.look(IMAGES, 3).states, expected)


def test_bare_labels_and_data_samples_give_one_loss():
    model, samples = build().eval(), [DataSample().set_gt_label(y) for y in LABELS.tolist()]
    assert model.loss(IMAGES, samples) == model.loss(IMAGES, LABELS)


@pytest.mark.parametrize(
    ("term", "trains_core", "reached"),
    [
        ("loss_cls", False, "backbone place core head"),
        ("loss_policy", False, "choose"),
        ("loss_policy", True, "backbone place core choose"),
        ("loss_baseline", True, "baseline"),
    ],
)
def test_each_loss_reaches_only_its_own_parameters(term, trains_core, reached):
    model = build(policy=dict(trains_core=trains_core))
    model.loss(IMAGES, LABELS)[term].backward()
    names = [name for name, p in model.named_parameters() if p.grad is not None and p.grad.any()]
    assert {name.removeprefix("policy.").split(".")[0] for name in names} == set(reached.split())


def test_the_centre_moves_to_the_informative_spot():
    """The class is the sign of a faint blob at (0.4, −0.4), under noise."""
    model = build(False, steps=2, first_side=0.1, policy=dict(sides=0.25, area_cost=0))
    axis = (torch.arange(32) + 0.5) / 16 - 1
    blob = torch.exp(-((axis - 0.4) ** 2 + (axis[:, None] + 0.4) ** 2) / (2 * 0.2**2))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(150):
        labels = torch.randint(2, (64,))
        images = (2 * labels - 1).view(-1, 1, 1, 1) * blob + torch.randn(64, 1, 32, 32)
        optimizer.zero_grad()
        total(model.loss(images.expand(-1, 3, -1, -1), labels)).backward()
        optimizer.step()
    glimpses = model.eval().look(images.expand(-1, 3, -1, -1)).glimpses
    assert glimpses[:, 1, :2].mean(0).tolist() == pytest.approx([0.4, -0.4], abs=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(steps=0), "steps=0"),
        (dict(steps=2.5), "whole numbers"),
        (dict(core="gru"), "core='gru'"),
        (dict(policy=dict(sides=(0.8, 0.2))), "sides="),
        (dict(sensor=dict(pixels=30, native_step=8)), "multiple"),
        (dict(sensor=dict(pixels=8)), "in_features=192"),
        (dict(feature_channels=7), "feature_channels=16"),
        (dict(NATIVE, neck=None), r"model\.neck"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        build(**options).loss(IMAGES, LABELS)
