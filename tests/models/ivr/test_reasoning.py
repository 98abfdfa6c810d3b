"""The batched rounds against the equations, in float64."""

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

from mmvisreason.errors import InputError
from mmvisreason.knowledge import KnowledgeGraph, write_graph
from mmvisreason.knowledge.graph import receiver_totals
from mmvisreason.models.ivr.reasoning import Reasoning
from mmvisreason.models.ivr.regions import Regions, region_edges
from mmvisreason.models.rcnn.batch import Frames
from mmvisreason.ops import crop_paste
from tools.benchmarks.ivr_literal import dense_graph, literal_loss, literal_rounds

CLASSES, CROP, VECTOR = 9, 3, 5
SHAPES = [(100, 130), (150, 70), (12, 40)]
CLOSE = dict(rtol=1e-9, atol=1e-10)


@pytest.fixture
def make(tmp_path):
    def build(local=(), wide=(), background=False, vectors=True, **options):
        rng = np.random.default_rng(0)
        edges = np.argwhere(rng.random((3, CLASSES, CLASSES)) < 0.2)
        weights = rng.random(len(edges))
        table = rng.normal(size=(CLASSES, 4))
        table = table / np.linalg.norm(table, axis=1, keepdims=True) if vectors else None
        weights /= receiver_totals(edges, weights, CLASSES)
        graph = KnowledgeGraph(list("abcdefghi"), ["near", "größer", "x"], edges, weights, table)
        write_graph(tmp_path / "graph.json", graph)
        small, file = dict(channels=10, hidden=16), dict(file=tmp_path / "graph.json")
        torch.manual_seed(0)
        core = Reasoning(
            *(CROP, VECTOR, CLASSES, background),
            local_module=None if local is None else small | dict(local),
            global_module=None if wide is None else small | dict(wide, graph=file),
            **options,
        ).double()
        for parameter in core.parameters():  # Zeros and small weights would hide whole terms.
            if parameter.ndim == 1:
                parameter.data.uniform_(0.1, 0.5)
            else:
                parameter.data.normal_(0, parameter[0].numel() ** -0.5 * 0.7)
        return core

    return build


def image(seed, count, logits=CLASSES):
    torch.manual_seed(seed)
    height, width = shape = SHAPES[seed % len(SHAPES)]
    corners = torch.rand(count, 2, 2, dtype=torch.float64).sort(1)[0]
    corners[:1, 1] = 1  # One box reaches the last pixel.
    corners[1:2, 1] = corners[1:2, 0] + 0.02  # One lies between the cells.
    return dict(
        boxes=(corners * torch.tensor([width, height])).flatten(1),
        meta=dict(img_shape=shape, scale_factor=(1.5, 1.25)),
        crops=torch.randn(count, 7, 7, CROP, dtype=torch.float64),
        vectors=torch.randn(count, VECTOR, dtype=torch.float64),
        logits=torch.randn(count, logits, dtype=torch.float64),
        labels=torch.randint(logits, (count,)),
    )


def rows(own, index):
    return {key: value if key == "meta" else value[index] for key, value in own.items()}


def run(core, writers, readers=(), trust=None):
    boxes = [[own["boxes"] for own in group] for group in (writers, readers)]
    frames = Frames.of([own["meta"] for own in writers], torch.device("cpu"))
    regions = Regions(boxes[0], frames, frames.size.amax(0).flip(0).int().tolist(), boxes[1], trust)
    crops, vectors, logits, labels = (
        torch.cat([own[key] for own in [*writers, *readers]])
        for key in ("crops", "vectors", "logits", "labels")
    )
    if readers and core.local_module and core.local_module.memory:
        crops = crops[: regions.writers]
    predictions = core(regions, crops, vectors, logits)
    losses = core.losses(regions, predictions, labels, torch.ones(len(labels)).double())
    return predictions, sum(losses.values())


def literal(core, own, trust=None):
    graph = getattr(core.global_module, "graph", None)
    inputs = own["crops"].permute(0, 3, 1, 2), own["vectors"], own["logits"]
    matrices = graph and dense_graph(graph)
    logits = literal_rounds(core, own["boxes"], own["meta"], *inputs, trust, matrices)
    return logits, literal_loss(logits, own["labels"], core.beta)


def assert_same_gradients(core, ours, theirs):
    torch.testing.assert_close(ours, theirs, **CLOSE)
    names, parameters = zip(*core.named_parameters(), strict=True)
    found, wanted = (
        dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))
        for loss in (ours, theirs)
    )
    torch.testing.assert_close(found, wanted, **CLOSE)
    assert [name for name in names if not found[name].any()] == []


SWITCHES = {
    "both": {},
    "local": dict(wide=None),
    "global": dict(local=None),
    "three rounds, unweighted": dict(rounds=3, beta=1),
    "no cross-feed": dict(cross_feed=False),
    "no context convolutions": dict(local=dict(context=False)),
    "no memories": dict(local=dict(memory=False), wide=dict(memory=False)),
    "no spatial path": dict(wide=dict(spatial=False)),
    "no semantic path": dict(wide=dict(semantic=False)),
    "learned vectors": dict(vectors=False),
    "residual": dict(residual=True, local=dict(clamp=True, widen=True, stride=8)),
}


@pytest.mark.parametrize("counts", [(2, 0, 3), (25, 4, 1)], ids=["few", "more than classes"])
@pytest.mark.parametrize("switches", SWITCHES.values(), ids=SWITCHES)
def test_a_batch_equals_the_equations_image_by_image(make, monkeypatch, switches, counts):
    monkeypatch.setattr(crop_paste, "_STRIP_VALUES", 5000)  # Several chunks.
    core, images = make(**switches), [image(seed, count) for seed, count in enumerate(counts)]
    predictions, loss = run(core, images)
    logits, losses = zip(*(literal(core, own) for own in images if len(own["boxes"])), strict=True)
    wanted = {name: torch.cat([own[name] for own in logits]) for name in logits[0]}
    torch.testing.assert_close(predictions.logits | {"final": predictions.final}, wanted, **CLOSE)
    assert_same_gradients(core, loss, torch.stack(losses).mean())


@pytest.mark.parametrize("memory", [True, False])
def test_readers_and_trust_equal_the_equations(make, memory):
    local = dict(clamp=True, widen=True, memory=memory)
    core = make(local, background=True, residual=True)
    images, counts = [image(seed, 12, CLASSES + 1) for seed in range(2)], (7, 3)
    trust = [torch.rand(count, dtype=torch.float64) for count in counts]
    writers = [rows(own, slice(count)) for own, count in zip(images, counts, strict=True)]
    readers = [rows(own, slice(count, None)) for own, count in zip(images, counts, strict=True)]
    predictions, loss = run(core, writers, readers, torch.cat(trust))
    (first, a), (second, b) = map(literal, [core] * 2, images, trust)
    order = [first["final"][:7], second["final"][:3], first["final"][7:], second["final"][3:]]
    torch.testing.assert_close(predictions.final, torch.cat(order), **CLOSE)
    assert_same_gradients(core, loss, (a + b) / 2)


def test_a_reader_depends_on_no_other_and_equals_a_writer_with_its_box(make):
    core, own = make(residual=True), image(0, 10)
    context = rows(own, slice(4))
    among = run(core, [context], [own])[0].final
    alone = run(core, [context], [rows(own, [8])])[0].final
    torch.testing.assert_close(among[4 + 8], alone[4], **CLOSE)
    torch.testing.assert_close(among[4:8], among[:4], **CLOSE)


@pytest.mark.parametrize("seed", range(3))
def test_permuting_the_regions_permutes_the_outputs(make, seed):
    core, own, order = make(), image(seed, 8), torch.randperm(8)
    shuffled = run(core, [rows(own, order)])[0].final
    torch.testing.assert_close(shuffled, run(core, [own])[0].final[order], **CLOSE)


@pytest.mark.parametrize("seed", range(3))
def test_duplicating_every_region_leaves_the_memory(make, seed):
    core, own = make(dict(widen=True), wide=None), image(seed, 6)
    once, twice = (run(core, [rows(own, list(range(6)) * n)])[0].memories for n in (1, 2))
    torch.testing.assert_close(once, twice, **CLOSE)
    assert not torch.allclose(once[0], once[2])


def test_crop_is_bilinear_sampling_and_paste_is_bilinear_resizing():
    rng = np.random.default_rng(0)
    field, patch = rng.normal(size=(9, 12)), rng.normal(size=(7, 7))
    box, extents = torch.tensor([[0.4, 2.0, 10.7, 6.5]]).double(), torch.tensor([[12.0, 9]])
    crop = crop_paste.Crop(box, torch.tensor([0]), extents, (9, 12), clamp=False)
    x1, y1, x2, y2 = box[0].tolist()
    at = np.meshgrid(np.linspace(y1, y2, 7), np.linspace(x1, x2, 7), indexing="ij")
    found = crop(torch.tensor(field)[None, ..., None])[0, ..., 0]
    np.testing.assert_allclose(found, map_coordinates(field, at, order=1), atol=1e-13)

    paste = crop_paste.Paste(box[None], torch.ones(1, 1).double(), extents, (9, 12), widen=False)
    y, x = np.mgrid[:9, :12]
    wanted = map_coordinates(patch, [6 * (y - y1) / (y2 - y1), 6 * (x - x1) / (x2 - x1)], order=1)
    found = paste(torch.tensor(patch)[None, None, ..., None])[0, ..., 0]
    np.testing.assert_allclose(found, wanted, atol=1e-13)
    assert (found != 0).sum() == 5 * 10


def test_region_edges_by_hand():
    boxes = torch.tensor([[100.0, 100, 120, 120], [0, 0, 70, 60], [110, 100, 130, 120]])
    edges = region_edges(Regions([boxes], None, ()), 50)[0]
    far = np.exp(-1)  # A gap of 30 by 40 pixels.
    wanted = [[0, 0, 0, 0, 0], [far, 0, far, 0, 0], [0, 1, 0, 0, 1 / 3]]
    np.testing.assert_allclose(edges[0], wanted, rtol=1e-6)


def test_the_graph_keeps_its_type_names(make):
    assert make().global_module.graph.edge_types == ["near", "größer", "x"]


@pytest.mark.parametrize("options", [dict(local=None, wide=None), dict(rounds=0), dict(beta=0)])
def test_settings_without_a_meaning_are_refused(make, options):
    with pytest.raises(InputError, match="reasoning needs"):
        make(**options)
