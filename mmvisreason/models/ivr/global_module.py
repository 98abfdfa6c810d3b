"""The global module: messages between regions, directly and by way of their classes."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmvisreason.models.ivr.class_graph import ClassGraph, load_graph, reach, receive
from mmvisreason.models.ivr.layers import Fusion, GatedChange, Readout, dense
from mmvisreason.models.ivr.regions import EDGE_TYPES, Regions, region_edges


class _SemanticPath(nn.Module):
    """One layer's weights for the way from regions to classes, along their edges, and back."""

    def __init__(self, channels: int, graph: ClassGraph) -> None:
        super().__init__()
        self.to_classes = dense(channels, channels, bias=False)
        # The class vectors have unit length, so He's rule would shrink them by their width.
        self.of_vectors = dense(graph.class_vectors.shape[1], channels, bias=False, std=1)
        self.along_edges = dense(graph.types * channels, channels, bias=False)
        self.to_regions = dense(channels, channels, bias=False)


class GlobalModule(nn.Module):
    """Reasons over any distance.

    Args:
        features, fed, logits, own_width: As in `LocalModule`, for a region's vector.
        classes: The first so many logits are classes of the graph.
        channels: Of each region's memory.
        hidden: Of the readout.
        layers: Rounds of messages for each prediction.
        bandwidth: Pixels; see `region_edges`.
        memory: Without it, nothing but the logits passes from one round to the next.
        spatial, semantic: Whether to use the edges between regions, and those between classes.
        graph: The arguments of `load_graph`. Without edges there is no semantic path.
    """

    def __init__(
        self,
        features: int,
        fed: int,
        logits: int,
        own_width: int,
        classes: int,
        *,
        channels: int = 512,
        hidden: int = 1024,
        layers: int = 3,
        bandwidth: float = 50,
        memory: bool = True,
        spatial: bool = True,
        semantic: bool = True,
        graph: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.layers, self.bandwidth, self.memory = layers, bandwidth, memory
        # With the local module's small first weights, the class vectors would drown the regions.
        self.fusion = Fusion(dense, features, fed, channels, std=None)
        if memory:
            self.start = nn.Parameter(torch.zeros(channels))
            self.change = GatedChange(dense, channels, std=None)
        width = len(EDGE_TYPES) * channels
        self.spatial = nn.ModuleList(
            dense(channels, width, bias=False, std=(2 / width) ** 0.5)
            for _ in range(layers * spatial)
        )
        self.semantic: Any = nn.ModuleList()
        if semantic and graph:
            self.graph = ClassGraph(load_graph(classes, **graph), channels)
            if self.graph.types:
                self.semantic.extend(_SemanticPath(channels, self.graph) for _ in range(layers))
            else:
                self.graph.requires_grad_(False)
        self.readout = Readout(channels, hidden, logits, own_width, bounded=True)


class GlobalRounds:
    """The module at work on one batch, whose regions have (R, V) `vectors`.

    Attributes:
        edges: The result of `region_edges`, if there is a spatial path.
    """

    def __init__(self, module: GlobalModule, regions: Regions, vectors: Tensor) -> None:
        self.module, self.regions, self.vectors = module, regions, vectors
        self.seen = module.fusion.features(vectors)
        self.edges = region_edges(regions, module.bandwidth) if module.spatial else None
        self.priors = [path.of_vectors(module.graph.class_vectors) for path in module.semantic]
        if module.memory:
            self.state = module.start.expand(len(vectors), -1)
        if len(module.semantic):
            # Of the two orders of one product, take that with fewer multiplications.
            graph, slots, width = module.graph, regions.slots, self.seen.shape[1]
            types, classes = graph.types, graph.classes
            self.few_regions = slots * types * (classes + width) < classes * (types * width + slots)
            self.matrix = graph.matrix(2, 1) if self.few_regions else graph.matrix(1, 2)

    def _semantic(self, previous: Tensor) -> Callable[[int, Tensor], Tensor]:
        """Return the path of a layer, from (B, K, D) to (B, N, D), under these (R, C) logits."""
        graph, slots = self.module.graph, self.regions.slots
        shares = self.regions.pad(previous.softmax(1)[:, : graph.classes])
        # Capped, not normalised: an absent class must stay without a feature.
        pooling = shares[:, : self.regions.writer_slots].mT
        if self.regions.present is not None:
            pooling = pooling * self.regions.present[:, None]
        pooling = pooling / pooling.sum(2, keepdim=True).clamp(min=1)
        reached = reach(self.matrix, shares).flatten(1, 2) if self.few_regions else None

        def run(layer: int, senders: Tensor) -> Tensor:
            path = self.module.semantic[layer]
            nodes = (pooling @ path.to_classes(senders) + self.priors[layer]).relu_()
            if reached is None:
                heard = shares @ path.along_edges(receive(self.matrix, nodes).flatten(2))
            else:
                heard = path.along_edges((reached @ nodes).view(len(nodes), slots, -1))
            return path.to_regions(heard).relu()

        return run

    def __call__(self, fed: Tensor, previous: Tensor) -> Tensor:
        """Write the (R, Z) logits `fed`, pass messages, and return the (R, hidden) readout.

        The `previous` logits tie the regions to the classes.
        """
        module, regions = self.module, self.regions
        x = module.fusion(self.seen, fed)
        if module.memory:
            x = self.state = self.state + module.change(x, self.state)
        x = regions.pad(x)
        semantic = self._semantic(previous) if module.semantic else None
        for layer in range(module.layers if semantic or module.spatial else 0):
            senders = x[:, : regions.writer_slots]
            heard: Any = semantic(layer, senders) if semantic else 0
            if self.edges is not None:
                messages = module.spatial[layer](senders).reshape(len(x), -1, x.shape[2])
                heard = heard + self.edges.flatten(2) @ messages
            x = x + heard.relu()
        # Each layer only adds, and about doubles the features.
        return module.readout(F.layer_norm(regions.unpad(x), x.shape[2:]), self.vectors)
