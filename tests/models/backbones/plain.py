"""The backbones as their definitions read: node by node, with nothing folded, split or skipped.

These use a network's layers and graph, and none of its code for running them.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvisreason.models.backbones.aognet.attentive_norm import AttentiveNorm
from mmvisreason.models.backbones.aognet.block import AOGBlock
from mmvisreason.models.backbones.aognet.layers import ConvNorm
from mmvisreason.models.backbones.aognet.operations import Normal


def attentive_norm(norm: Any, x: Tensor) -> Tensor:
    layers = norm.attention_weights.attention
    mean = x.mean((2, 3), keepdim=True)
    if len(layers) == 1:
        gates = layers(mean).sigmoid()
    else:
        gates = (layers(mean / (x.var((2, 3), keepdim=True) + 0.001).sqrt()) + 3).clamp(0, 6) / 6
    weight, bias = (gates.flatten(1) @ table for table in (norm.weight_, norm.bias_))
    normalised = F.batch_norm(x, norm.running_mean, norm.running_var, training=norm.training)
    return weight[..., None, None] * normalised + bias[..., None, None]


def conv_norm(layer: Any, x: Tensor) -> Tensor:
    conv, norm = layer.conv_norm.conv_norm if layer.relu else layer.conv_norm
    x = attentive_norm(norm, conv(x)) if isinstance(norm, AttentiveNorm) else norm(conv(x))
    return x.relu_() if layer.relu else x


def operation(op: Any, u: Tensor, r: Tensor) -> Tensor:
    if isinstance(op, Normal):
        return op.dropout(conv_norm(op.conv, u))
    y = conv_norm(op.conv_norm_3, conv_norm(op.conv_norm_ac_2, conv_norm(op.conv_norm_ac_1, u)))
    if op.dropout:
        y = F.dropout2d(y, op.dropout, op.training)
    return y.add_(r if op.shortcut is None else conv_norm(op.shortcut, r)).relu_()


def aog_block(block: AOGBlock, x: Tensor, balance: bool) -> Tensor:
    nodes = block.graph.nodes
    outputs: dict[int, Tensor] = {}
    words = nodes[0].width
    edges = [i * (x.shape[1] // words) + min(i, x.shape[1] % words) for i in range(words + 1)]
    for step in block.steps:
        node = step.node
        if node.kind == "terminal":
            u = r = x[:, edges[node.start] : edges[node.stop]].contiguous()
        else:
            children = [outputs[child] for child in node.children]
            shares = [node.paths / nodes[child].paths if balance else 1 for child in node.children]
            u = r = torch.cat(children, 1) if node.kind == "and" else sum(children[1:], children[0])
            if min(shares) < 1:
                r = torch.cat(
                    [y * s if s < 1 else y for y, s in zip(children, shares, strict=True)], 1
                )
            if node.lateral is not None:
                same, u = r is u, u + outputs[node.lateral]
                if not set(node.parents) & set(nodes[node.lateral].parents):
                    r = u if same else r + outputs[node.lateral]
        outputs[node.id] = operation(getattr(block, step.key), u, r)
    return block.extra_norm_ac(outputs[0])


def aognet(net: Any, x: Tensor, balance: bool = True) -> tuple[Tensor, ...]:
    """Return every stage's output. Version 1 does not balance its shortcuts."""

    def run(module: nn.Module, x: Tensor) -> Tensor:
        if isinstance(module, AOGBlock):
            return aog_block(module, x, balance)
        if isinstance(module, nn.Sequential):
            for part in module:
                x = run(part, x)
            return x
        return conv_norm(module, x) if isinstance(module, ConvNorm) else module(x)

    x = run(net.stem, x)
    return tuple(x := run(getattr(net, f"stage{s}"), x) for s in range(net.num_stages))


def rla_resnet(net: Any, images: Tensor) -> tuple[Tensor, ...]:
    """Return every stage's output."""
    x = F.max_pool2d(net.bn1(net.conv1(images)).relu(), 3, 2, 1)
    h = x.new_zeros(len(x), net.hidden_channels, *x.shape[2:])
    outputs = []
    for s, stage in enumerate(net.stages):
        for b, block in enumerate(stage):
            y = block.bn1(block.conv1(torch.cat([x, h], 1))).relu()
            y = block.bn3(block.conv3(block.bn2(block.conv2(y)).relu()))
            p = x if block.downsample is None else block.downsample(x)
            x = (y + p).relu()
            if block.stride == 2:
                h = F.avg_pool2d(h, 2, ceil_mode=True)
            z = dict(output=x, branch=y, shortcut=p)[net.tap]
            h = net.stage_bns[s][b](h + net.conv_outs[s](z)).tanh()
            h = F.conv2d(h, net.recurrent_convs[s].weight, padding=1)
        outputs.append(x)
    return tuple(outputs)
