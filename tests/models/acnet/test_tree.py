import math

import pytest
import torch
import torch.nn.functional as F
from mmpretrain.models import ImageClassifier
from mmpretrain.structures import DataSample

from mmvisreason.errors import InputError
from mmvisreason.models.acnet import ACNet, ACNetHead
from mmvisreason.models.acnet.layers import Transformer
from tests.models.backbones.networks import NARROW, build

LABELS = torch.tensor([0, 4, 2])


def samples():
    return [DataSample().set_gt_label(label) for label in LABELS.tolist()]


def maps():
    return (torch.randn(3, 16, 5, 7, generator=torch.Generator().manual_seed(1)),)


def head(**options):
    torch.manual_seed(0)
    tree = ACNetHead(5, 16, **options)
    for parameter in tree.parameters():  # The zeros that it starts with would hide mistakes.
        parameter.data += 0.2 * torch.randn_like(parameter)
    return tree


def total(terms):
    return sum(value for name, value in terms.items() if "loss" in name)


def classify(layer, x):
    x = x.sign() * x.abs().sqrt()
    return F.linear(layer.scale * x / x.norm(dim=1, keepdim=True), layer.weight, layer.bias)


def plain_router(router, x):
    z = F.conv2d(x, router.project.weight[..., None, None], router.project.bias)
    attention = F.conv2d(z, router.key.weight[..., None, None]).flatten(2).softmax(2)
    context = (z.flatten(2) * attention).sum(2)
    z = z + router.expand(router.squeeze(context))[..., None, None]
    return classify(router.decide, z.mean((2, 3))).sigmoid()


def plain_leaves(tree, x, node=0, path=1.0):
    """Yield each leaf's path probability and prediction, by recursion and without logarithms."""
    if node < len(tree.routers):
        right = plain_router(tree.routers[node], x)
        for child, turn in ((2 * node + 1, 1 - right), (2 * node + 2, right)):
            yield from plain_leaves(tree, tree.edges[child - 1](x), child, path * turn)
    else:
        leaf = tree.leaves[node - len(tree.routers)]
        z = leaf.conv(leaf.norm(x))
        pool = F.adaptive_max_pool2d if leaf.pooling == "max" else F.adaptive_avg_pool2d
        yield path, classify(leaf.fc_cls, pool(z, 1).flatten(1)).softmax(1)


@pytest.mark.parametrize(
    "options",
    [
        dict(height=1),
        dict(height=2, aspp=True, scale=4),
        dict(height=3, channels=48),
        dict(height=4, pooling="mean", residual=True, edge_depths=(1, 1)),
    ],
)
def test_prediction_and_loss_equal_the_plain_form(options):
    tree = head(**options)
    leaves = list(plain_leaves(tree, tree.reduce(maps()[0])))
    expected = sum(path * scores for path, scores in leaves)
    descent = tree.descend(maps())
    assert descent.log_paths.shape == (3, 2 ** (options["height"] - 1))
    torch.testing.assert_close(descent.log_paths.exp().sum(1), torch.ones(3))
    torch.testing.assert_close(tree(maps()).exp().sum(1), torch.ones(3))
    predicted = torch.stack([sample.pred_score for sample in tree.predict(maps())])
    torch.testing.assert_close(predicted, expected, atol=1e-3, rtol=0)

    terms = tree.loss(maps(), samples())
    loss = sum(F.nll_loss(p.log(), LABELS) for p in [expected, *(p for _, p in leaves)])
    assert total(terms).item() == pytest.approx(loss.item(), rel=1e-3)
    for index, (path, scores) in enumerate(leaves):
        share = torch.as_tensor(path).mean().item()
        assert terms[f"leaf{index}_share"].item() == pytest.approx(share, abs=1e-3)
        assert terms[f"leaf{index}_top1"] == (scores.argmax(1) == LABELS).float().mean() * 100


def test_the_leaves_lie_behind_four_three_three_and_two_transformers():
    tree = head()
    assert sum(isinstance(module, Transformer) for module in tree.modules()) == 9
    behind = []
    for leaf_map in tree.descend(maps()).maps:
        weights = [m.conv.weight for m in tree.modules() if isinstance(m, Transformer)]
        grads = torch.autograd.grad(leaf_map.sum(), weights, allow_unused=True, retain_graph=True)
        behind.append(sum(grad is not None for grad in grads))
    assert behind == [4, 3, 3, 2]


def test_a_new_tree_splits_evenly_and_knows_nothing():
    terms = ACNetHead(5, 16).loss(maps(), samples())
    assert total(terms).item() == pytest.approx(5 * math.log(5), rel=0.1)
    assert [terms[f"leaf{leaf}_share"].item() for leaf in range(4)] == pytest.approx([0.25] * 4)


@pytest.mark.parametrize(("bias", "taken"), [(-1e4, slice(0, 2)), (1e4, slice(2, 4))])
def test_a_saturated_router_selects_one_subtree_and_stays_finite(bias, taken):
    tree = head()
    tree.routers[0].decide.bias.data.fill_(bias)
    torch.testing.assert_close(tree.descend(maps()).log_paths.exp()[:, taken].sum(1), torch.ones(3))
    total(tree.loss(maps(), samples())).backward()
    assert all(parameter.grad.isfinite().all() for parameter in tree.parameters())


def test_an_all_zero_map_has_finite_gradients():
    tree, x = ACNetHead(5, 16), torch.zeros(3, 16, 5, 7, requires_grad=True)
    total(tree.loss((x,), samples())).backward()
    assert all(tensor.grad.isfinite().all() for tensor in [x, *tree.parameters()])


def test_routers_learn_from_the_trees_term_alone():
    tree = head()
    tree.loss(maps(), samples())["loss_leaves"].backward()
    assert all(parameter.grad is None for parameter in tree.routers.parameters())


def test_the_balance_term_is_zero_for_even_shares_and_undoes_a_collapse():
    tree = ACNetHead(5, 16, height=2, balance=2)
    assert tree.loss(maps(), samples())["loss_balance"].item() == pytest.approx(0, abs=1e-6)
    bias = tree.routers[0].decide.bias
    bias.data.fill_(50)
    loss = tree.loss(maps(), samples())["loss_balance"]
    loss.backward()
    assert (loss.item(), bias.grad.item()) == pytest.approx((2 * (25 - math.log(2)), 1), 1e-4)


def test_height_one_is_a_plain_classifier():
    tree = head(height=1)
    assert not tree.routers and not tree.edges
    torch.testing.assert_close(tree(maps()), tree.leaves[0](maps()[0]))


def test_mixed_labels_weigh_the_two_losses():
    tree, mixed = head(), samples()
    for sample, label in zip(mixed, LABELS, strict=True):
        sample.set_gt_score(0.75 * F.one_hot(label, 5) + 0.25 * F.one_hot(torch.tensor(1), 5))
    ones = [DataSample().set_gt_label(1)] * 3
    first, second, both = (total(tree.loss(maps(), s)) for s in (samples(), ones, mixed))
    torch.testing.assert_close(both, 0.75 * first + 0.25 * second)


@pytest.mark.parametrize("name", ["vgg", "resnet", "rla", "aognet"])
def test_it_trains_in_bf16_on_any_backbone_of_a_stock_classifier(name):
    backbone = build(NARROW[name])
    images = torch.randn(3, 3, 64, 64)
    tree = ACNetHead(5, backbone(images)[-1].shape[1], channels=32)
    model = ImageClassifier(backbone, head=tree)
    exact = total(model(images, samples(), mode="loss"))
    with torch.autocast("cpu"):
        loss = total(model(images, samples(), mode="loss"))
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(exact.item(), rel=0.02)
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_the_explanation_is_of_the_prediction_and_finds_the_evidence():
    model = ACNet(torch.nn.Identity(), head=head(height=2, edge_depths=(0, 0))).eval()
    model.extract_feat = lambda x: (x,)
    for leaf in model.head.leaves:  # Channel c is evidence for class c.
        leaf.norm.reset_parameters()
        leaf.conv.weight.data, leaf.fc_cls.weight.data = (
            torch.eye(16)[..., None, None],
            torch.eye(5, 16),
        )
        leaf.conv.bias.data.zero_()
        leaf.fc_cls.bias.data.zero_()
    x = torch.zeros(1, 16, 5, 7)
    x[0, 3, 1, 5], x[0, 2, 4, 0] = 9, 1
    found = model.explain(x)
    torch.testing.assert_close(found["scores"][0], model.predict(x)[0].pred_score)
    torch.testing.assert_close(found["scores"], found["path_probs"] @ found["leaf_scores"][0])
    assert found["leaf_maps"].nonzero().tolist() == [[0, 0, 1, 5], [0, 1, 1, 5]]
    assert found["leaf_maps"].max() == 1


@pytest.mark.parametrize(
    "options",
    [dict(height=0), dict(height=2.0), dict(height=30), dict(pooling="sum"), dict(channels=8)],
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ACNetHead(5, 16, **options)


def test_a_pooled_input_names_the_neck():
    with pytest.raises(InputError, match=r"model\.neck=None"):
        head()((torch.zeros(3, 16),))
