"""The block that runs any AND-OR graph."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mmvisreason.models.backbones.aognet.grammar import Graph, Node


class _Step(NamedTuple):
    node: Node
    key: str
    channels: range  # Of the block's input, for a terminal.
    lateral_is_residual: bool
    releases: list[int]  # The outputs that no later step reads.


class AOGBlock(nn.Module):
    """Map (N, in_channels, H, W) to the root's output, (N, out_channels, H', W').

    Args:
        make_operation: Builds a node's module from the node and its input and output channels.
        balance: Scale each child in a shortcut by its share of the paths, so that a node with
            several parents does not reach the root several times over.
        norm: Follows the root, with a ReLU.
        name: Starts the nodes' keys.
    """

    def __init__(
        self,
        graph: Graph,
        in_channels: int,
        out_channels: int,
        make_operation: Callable[[Node, int, int], nn.Module],
        *,
        balance: bool = False,
        norm: nn.Module | None = None,
        name: str = "",
    ) -> None:
        super().__init__()
        self.graph, self.in_channels = graph, in_channels
        schedule = graph.schedule()
        last_reader = {source: node.id for node in schedule for source in node.sources}
        widths = [len(graph.channels(node, out_channels)) for node in graph.nodes]
        self.steps = []
        for node in schedule:
            key, channels = f"{name}node_{node.id}_op", graph.channels(node, in_channels)
            inputs = len(channels) if node.kind == "terminal" else widths[node.id]
            self.add_module(key, make_operation(node, inputs, widths[node.id]))
            shares = graph.shares(node)
            if balance and any(share != 1 for share in shares):
                parts = zip(node.children, shares, strict=True)
                scale = torch.tensor([float(s) for c, s in parts for _ in range(widths[c])])
                self.register_buffer(f"{key}_scale", scale.view(-1, 1, 1), persistent=False)
            releases = [source for source in node.sources if last_reader[source] == node.id]
            self.steps.append(_Step(node, key, channels, graph.lateral_is_residual(node), releases))
        self.extra_norm_ac = nn.Sequential(*([] if norm is None else [norm, nn.ReLU(inplace=True)]))

    def _inputs(self, step: _Step, outputs: dict[int, Tensor]) -> tuple[Tensor, Tensor]:
        """Return an AND or OR node's input and shortcut input."""
        node = step.node
        children = [outputs[child] for child in node.children]
        joined = torch.cat(children, 1) if node.kind == "and" else reduce(torch.add, children)
        x = joined if node.lateral is None else joined + outputs[node.lateral]
        scale = getattr(self, f"{step.key}_scale", None)
        if scale is None:
            return x, x if step.lateral_is_residual else joined
        scale = scale.to(joined.dtype)
        if step.lateral_is_residual:
            return x, torch.addcmul(outputs[node.sources[-1]], joined, scale)
        return x, joined * scale

    def forward(self, x: Tensor) -> Tensor:
        outputs: dict[int, Tensor] = {}
        for step in self.steps:
            if step.node.kind == "terminal":
                words = x
                if len(step.channels) < self.in_channels:  # Copied once, for both of its readers.
                    words = x[:, step.channels.start : step.channels.stop].clone()
                inputs = words, words
            else:
                inputs = self._inputs(step, outputs)
            for source in step.releases:
                del outputs[source]
            outputs[step.node.id] = getattr(self, step.key)(*inputs)
        return self.extra_norm_ac(outputs[0])
