"""The authors' outputs and sizes."""

import sys
from types import ModuleType

import pytest
import torch

from mmvisreason.apis import init_model
from mmvisreason.weights import Checkpoint, load_model
from tests.models.backbones.networks import build, classifier
from tests.vectors import Vector

RLA = dict(type="RLAResNet", with_hidden=True)
MOBILE = dict(type="RLAMobileNetV2", with_hidden=True)
CIFAR = dict(type="RLACifarResNet", with_hidden=True)
AOG = dict(type="AOGNet")
RESNEXT = dict(RLA, groups=32, width_per_group=4)


def check(vector, model):
    net, seen = model.backbone, {}
    net.out_indices = list(range(net.num_stages))
    for stage, cell in enumerate(getattr(net, "recurrent_convs", [])):
        key = f"h{stage}"
        cell.register_forward_hook(
            lambda _, __, h, key=key: seen.update({key: h[0] if isinstance(h, tuple) else h})
        )
    last = f"x{net.num_stages - 1}"
    if head := getattr(net, "head", None):
        net.head = lambda x, hidden: head(seen.setdefault(last, x), hidden)
    for dtype in (torch.float32, torch.float64):
        seen.clear()
        with torch.no_grad():
            stages = model.to(dtype).backbone(vector.images.to(dtype))
            found = {f"x{stage}": x for stage, x in enumerate(stages)} | seen
            found["logits"] = model.head(model.neck(stages))
        for key in vector.expected:
            if key != "seed" and not key.endswith("_shape"):
                vector.check(key, found[key])


@pytest.mark.parametrize(
    ("name", "config", "prefix"),
    [
        ("rla_resnet50", "rla50_in1k", "module."),
        ("rla_resnet50_eca", "rla50_eca_in1k", "module."),
        ("rla_resnet101", "rla101_in1k", "module."),
        ("dsrla_mobilenetv2", "rla_mobilenetv2_in1k", "module."),
        ("dsrla_mobilenetv2_eca", "rla_mobilenetv2_eca_in1k", "module."),
        ("aognet_cifar100_1m", "aognet1m_cifar100", "module.network."),
        ("aognet_12m", "aognet12m_in1k", "module.network."),
        ("aognet_12m_an", "aognet12m_an_in1k", "module.network."),
        ("aognet_40m", "aognet40m_in1k", "module.network."),
    ],
)
def test_the_authors_file_gives_their_outputs_in_a_shipped_config(
    shared, tmp_path, name, config, prefix
):
    vector, path = Vector(shared, name), tmp_path / "model_best.pth.tar"
    weights = {prefix + key: value for key, value in vector.state.items()}
    file = dict(epoch=120, state_dict=weights, best_acc1=torch.tensor(77.0), optimizer={})
    torch.save(file, path, _use_new_zipfile_serialization=False)
    model = init_model(config, path, "cpu")
    path.unlink()
    check(vector, model)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rla_resnet50_ceil", {}),
        ("rla_resnet50_se", dict(se=True)),
        ("rlav1_resnet50", dict(head_activation="tanh")),
        ("rlav2_resnet50", dict(cell="add_last")),
        ("rlav5_resnet50", dict(tap="shortcut")),
        ("rlav6_resnet50", dict(cell="add_last", tap="shortcut")),
        ("rlav1p_resnet50", dict(cell="post_activation")),
        ("rlaus_resnet50", dict(shared=False, tap="branch")),
        ("rlarh_resnet50", dict(feedback=False)),
        ("rlagru_resnet50", dict(cell="gru")),
        ("rlalstm_resnet50", dict(cell="lstm")),
    ],
)
def test_a_variant_gives_the_authors_outputs(shared, name, options):
    vector = Vector(shared, name)
    with torch.device("meta"):  # Drawing initial weights would take most of the time.
        model = classifier(RLA | options, 2080)
    load_model(model.to_empty(device="cpu"), Checkpoint(name, vector.state))
    check(vector, model.eval())


def test_half_precision_and_apex_are_no_obstacle(shared, tmp_path, monkeypatch):
    names = ["apex", "apex.fp16_utils", "apex.fp16_utils.loss_scaler"]
    scaler = type("LossScaler", (), dict(__module__=names[-1]))()
    scaler.cur_scale = 128.0
    state = Vector(shared, "aognet_cifar100_1m").state
    state = {key: value.half() if value.dim() > 1 else value for key, value in state.items()}
    file = dict(
        state_dict={f"module.network.{key}": value for key, value in state.items()},
        optimizer=dict(loss_scaler=scaler, fp32_from_fp16=[[torch.nn.Parameter(torch.ones(2))]]),
        best_prec1=78.5,
    )
    with monkeypatch.context() as patch:
        for name in names:
            patch.setitem(sys.modules, name, ModuleType(name))
        sys.modules[names[-1]].LossScaler = type(scaler)
        torch.save(file, tmp_path / "w.pth.tar", _use_new_zipfile_serialization=False)
    init_cfg = dict(type="Pretrained", checkpoint=str(tmp_path / "w.pth.tar"))
    backbone = build(AOG, arch="1m", attentive="mean", init_cfg=init_cfg)
    backbone.init_weights()
    for net in (backbone, init_model("aognet1m_cifar100", tmp_path / "w.pth.tar", "cpu").backbone):
        for key, value in net.state_dict().items():
            assert value.dtype != torch.float16
            assert torch.equal(value, state[key].to(value.dtype)), key


def v1(arch):
    return dict(type="AOGNetV1", arch=arch)


@pytest.mark.parametrize(
    ("options", "features", "classes", "count"),
    [
        (dict(type="ResNet"), 2048, 1000, 25_557_032),
        (dict(type="ResNet", extra_width=8), 2080, 1000, 26_794_280),
        (RLA, 2080, 1000, 25_870_696),
        (dict(RLA, eca=True), 2080, 1000, 25_870_782),
        (dict(RLA, se=True), 2080, 1000, 28_385_640),
        (dict(RLA, cell="post_activation"), 2080, 1000, 25_870_632),
        (dict(RLA, shared=False), 2080, 1000, 26_341_736),
        (dict(RLA, feedback=False), 2080, 1000, 25_749_864),
        (dict(RLA, cell="gru"), 2080, 1000, 26_056_104),
        (dict(RLA, cell="gru", eca=True), 2080, 1000, 26_056_190),
        (dict(RLA, cell="lstm"), 2080, 1000, 26_128_680),
        (dict(RLA, depth=101), 2080, 1000, 45_003_176),
        (dict(RLA, depth=101, eca=True), 2080, 1000, 45_003_347),
        (dict(RLA, depth=152), 2080, 1000, 60_770_792),
        (dict(RLA, depth=152, eca=True), 2080, 1000, 60_771_048),
        (RESNEXT, 2080, 1000, 25_463_400),
        (dict(RESNEXT, se=True), 2080, 1000, 27_978_344),
        (dict(RESNEXT, eca=True), 2080, 1000, 25_463_486),
        (dict(RESNEXT, depth=101), 2080, 1000, 44_891_816),
        (dict(RESNEXT, depth=101, se=True), 2080, 1000, 49_634_984),
        (dict(RESNEXT, depth=101, eca=True), 2080, 1000, 44_891_987),
        (dict(MOBILE, hidden_channels=0), 1280, 1000, 3_504_872),
        (MOBILE, 1280, 1000, 3_624_168),
        (dict(MOBILE, eca=True), 1280, 1000, 3_624_199),
        (dict(MOBILE, hidden_channels=6), 1280, 1000, 3_527_240),
        (dict(MOBILE, hidden_channels=12), 1280, 1000, 3_549_608),
        (dict(MOBILE, hidden_channels=24), 1280, 1000, 3_594_344),
        (dict(MOBILE, depthwise=False), 1280, 1000, 3_633_096),
        (dict(MOBILE, depthwise=False, eca=True), 1280, 1000, 3_633_127),
        (CIFAR, 68, 10, 1_804_650),
        (dict(CIFAR, hidden_channels=0), 64, 10, 1_730_714),
        (dict(CIFAR, depth=164, bottleneck=True), 268, 10, 1_739_450),
        (dict(CIFAR, depth=164, bottleneck=True, hidden_channels=0), 256, 10, 1_703_258),
        (dict(type="SharedDenseNet", sharing="lag"), 342, 10, 587_722),
        (dict(type="SharedDenseNet", sharing="ordinal"), 342, 10, 587_722),
        (dict(type="SharedDenseNet", sharing=None), 342, 10, 769_162),
        (dict(AOG, arch="1m"), 248, 100, 812_695),
        (dict(AOG, arch="1m", attentive="mean"), 248, 100, 832_615),
        (dict(AOG, arch="1m", attentive="mean"), 248, 10, 810_205),
        (AOG, 824, 1000, 12_259_099),
        (dict(AOG, attentive="variation"), 824, 1000, 12_373_355),
        (dict(AOG, arch="40m"), 1400, 1000, 40_153_004),
        (dict(AOG, arch="40m", attentive="variation"), 1400, 1000, 40_388_880),
        (v1("cifar10_1m"), 93, 10, 1_048_730),
        (v1("cifar10_8m"), 256, 10, 8_069_629),
        (v1("cifar10_16m"), 361, 10, 15_997_497),
        (v1("cifar10_bottleneck_1m"), 238, 10, 1_047_866),
        (v1("cifar10_bottleneck_8m"), 664, 10, 8_055_387),
        (v1("cifar10_bottleneck_16m"), 864, 10, 16_041_571),
        (v1("cifar100_1m"), 93, 100, 1_048_722),
        (v1("cifar100_8m"), 256, 100, 8_092_759),
        (v1("cifar100_16m"), 361, 100, 16_030_077),
        (v1("cifar100_bottleneck_1m"), 232, 100, 1_016_297),
        (v1("cifar100_bottleneck_8m"), 660, 100, 8_019_310),
        (v1("cifar100_bottleneck_16m"), 862, 100, 16_005_435),
        (v1("imagenet"), 2048, 1000, 79_779_755),
        (v1("small"), 64, 10, 627_426),
        (v1("small_bottleneck"), 64, 10, 167_318),
    ],
)
def test_parameter_counts(options, features, classes, count):
    with torch.device("meta"):
        model = classifier(options, features, classes)
    assert sum(p.numel() for p in model.parameters() if p.requires_grad) == count
