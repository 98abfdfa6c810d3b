"""IVR's rounds as the equations state them, for one image: a reference for results and speed.

It takes its weights from a `Reasoning` and shares no code with it. Every region is pasted onto a
map of its own, the knowledge graph is dense, and every term is computed where it stands.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou


def _dense(layer: Any, x: Tensor, rows: slice = slice(None)) -> Tensor:
    """Apply a layer, or some of its outputs, to (R, I) vectors or (R, I, h, w) maps."""
    weight, bias = layer.weight[rows], None if layer.bias is None else layer.bias[rows]
    if x.ndim == 2:
        return F.linear(x, weight, bias)
    weight = weight if weight.ndim == 4 else weight[..., None, None]
    return F.conv2d(x, weight, bias, padding="same")


def _sample(maps: Tensor, x: Tensor, y: Tensor, clamp: bool) -> Tensor:
    """Interpolate (R, D, h, w) maps at (R, n, m) columns and lines, giving (R, D, n, m)."""
    height, width = maps.shape[2:]
    x, y = torch.broadcast_tensors(x, y)
    at = torch.stack([2 * x / max(width - 1, 1) - 1, 2 * y / max(height - 1, 1) - 1], dim=3)
    values = F.grid_sample(maps, at, padding_mode="border", align_corners=True)
    inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
    return values if clamp else values * inside[:, None]


def crop(memory: Tensor, boxes: Tensor, clamp: bool) -> Tensor:
    """Map a (D, H, W) memory and (R, 4) boxes in cells to (R, D, 7, 7)."""
    steps = torch.arange(7).to(boxes) / 6
    x, y = (boxes[:, i, None] * (1 - steps) + boxes[:, i + 2, None] * steps for i in (0, 1))
    x, y = x.repeat_interleave(7, 0)[None], y.view(1, -1, 1)
    return _sample(memory[None], x, y, clamp)[0].unflatten(1, (-1, 7)).transpose(0, 1)


def paste(patches: Tensor, boxes: Tensor, trust: Tensor, height: int, width: int) -> Tensor:
    """Average (R, D, 7, 7) patches into a (D, H, W) map."""
    x, y = (
        6
        * (torch.arange(cells).to(boxes) - boxes[:, axis, None])
        / (boxes[:, axis + 2, None] - boxes[:, axis, None]).clamp(min=1e-14)
        for axis, cells in enumerate([width, height])
    )
    x, y = x[:, None], y[:, :, None]
    maps = _sample(patches, x, y, clamp=False)
    covered = _sample(torch.ones_like(patches[:, :1]), x, y, clamp=False)
    total, count = ((trust[:, None, None, None] * own).sum(0) for own in (maps, covered))
    return total / count.clamp(min=1)


def widened(boxes: Tensor, height: int, width: int) -> Tensor:
    """Give each side under one cell that length, inside the grid."""
    rows = boxes.tolist()
    for box in rows:
        for axis, cells in enumerate([width, height]):
            if box[axis + 2] - box[axis] < 1:
                start = max(min((box[axis] + box[axis + 2]) / 2 - 0.5, cells - 2), 0)
                box[axis], box[axis + 2] = start, start + 1
    return boxes.new_tensor(rows)


def spatial_edges(boxes: Tensor, trust: Tensor, bandwidth: float, self_edges: bool) -> Tensor:
    """Return the (5, R, K) matrices from the first K = len(trust) boxes to all."""
    x1, y1, x2, y2 = boxes.T[..., None]
    u1, v1, u2, v2 = boxes[: len(trust)].T
    across = (x1.maximum(u1) - x2.minimum(u2)).relu()
    down = (y1.maximum(v1) - y2.minimum(v2)).relu()
    kernel = (-torch.hypot(across, down) / bandwidth).exp()
    sides = [u1 + u2 < x1 + x2, u1 + u2 > x1 + x2, v1 + v2 < y1 + y2, v1 + v2 > y1 + y2]
    overlap = box_iou(boxes, boxes[: len(trust)]).nan_to_num(0)
    edges = torch.stack([*(kernel * side for side in sides), overlap]) * trust
    if not self_edges:
        edges = edges * (1 - torch.eye(len(trust)).to(boxes))
    return edges / edges.sum(2, keepdim=True).clamp(min=1)


def dense_graph(graph: Any) -> Tensor:
    """Return the (T, C, C) matrices of a `ClassGraph`."""
    matrices = graph.weights.new_zeros(graph.types, graph.classes, graph.classes)
    return matrices.index_put_(tuple(graph.edges.T), graph.weights)


def _fuse(module: Any, features: Tensor, fed: Tensor) -> Tensor:
    said = _dense(module.fusion.logits, fed)
    said = said if features.ndim == 2 else said[..., None, None]
    return _dense(
        module.fusion.mix, (_dense(module.fusion.features, features) + said).relu()
    ).relu()


def _change(gru: Any, x: Tensor, state: Tensor) -> Tensor:
    width = state.shape[1]
    reset, update = (
        torch.sigmoid(
            _dense(gru.from_input, x, slice(width + i, width + i + 1))
            + _dense(gru.gates, state, slice(i, i + 1))
        )
        for i in (0, 1)
    )
    candidate = _dense(gru.from_input, x, slice(width)) + _dense(gru.candidate, reset * state)
    return update * (candidate.relu() - state)


def _attention(layer: Any, x: Tensor, bounded: bool = True) -> Tensor:
    return _dense(layer, 8 * x / x.norm(dim=1, keepdim=True) if bounded else x)


def _readout(readout: Any, x: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    hidden = _dense(readout.first, x.movedim(1, -1).flatten(1)).relu()
    hidden = torch.cat([hidden, vectors], dim=1) if readout.own_width else hidden
    hidden = _dense(readout.second, hidden).relu()
    return _dense(readout.logits, hidden), _attention(readout.attention, hidden, readout.bounded)


def _context(local: Any, maps: Tensor) -> Tensor:
    if not local.context:
        return maps
    first, second, third = local.context
    y = _dense(first, maps)
    return y + _dense(third, _dense(second, y.relu()).relu())


def _messages(module: Any, x: Tensor, edges: Tensor, shares: Tensor, matrices: Any) -> Tensor:
    writers = edges.shape[2]
    for layer in range(module.layers):
        total = torch.zeros_like(x)
        if module.spatial:
            for adjacency, weight in zip(edges, module.spatial[layer].weight.chunk(5), strict=True):
                total = total + adjacency @ x[:writers] @ weight.T
        if module.semantic:
            path, pooling = module.semantic[layer], shares[:writers].T
            pooled = pooling / pooling.sum(1, keepdim=True).clamp(min=1) @ x[:writers]
            own = _dense(path.of_vectors, module.graph.class_vectors)
            nodes = (_dense(path.to_classes, pooled) + own).relu()
            weights = path.along_edges.weight.chunk(len(matrices), dim=1)
            heard = sum(a @ nodes @ w.T for a, w in zip(matrices, weights, strict=True))
            total = total + _dense(path.to_regions, shares @ heard).relu()
        x = x + total.relu()
    return F.layer_norm(x, x.shape[1:])


def literal_rounds(
    core: Any,
    boxes: Tensor,
    meta: dict[str, Any],
    crops: Tensor,
    vectors: Tensor,
    baseline: Tensor,
    trust: Tensor | None = None,
    matrices: Tensor | None = None,
) -> dict[str, Tensor]:
    """Return the logits by name, with `final`. With (K,) `trust`, only the first K boxes write.

    `crops` are (R, F, 7, 7), and `matrices` are those of `dense_graph`.
    """
    local, wide = core.local_module, core.global_module
    crops, vectors, first = crops.detach(), vectors.detach(), baseline.detach()
    self_edges, trust = trust is not None, boxes.new_ones(len(boxes)) if trust is None else trust
    count = len(trust)
    if local and local.memory:
        height, width = (-(-side // local.stride) for side in meta["img_shape"])
        last = (boxes[:, 2:] - boxes.new_tensor(meta["scale_factor"])).maximum(boxes[:, :2])
        cells = torch.cat([boxes[:, :2], last], dim=1) / local.stride
        written = widened(cells[:count], height, width) if local.widen else cells[:count]
        memory = F.interpolate(local.start.permute(2, 0, 1)[None], (height, width), mode="bilinear")

        def read(memory: Tensor) -> tuple[Tensor, Tensor]:
            patches = crop(_context(local, memory)[0], cells, local.clamp)
            return _readout(local.readout, patches, vectors)

    if wide:
        edges = spatial_edges(boxes, trust, wide.bandwidth, self_edges)
        rows = wide.start.expand(len(boxes), -1) if wide.memory else None
    layer = core.first_attention
    logits, attention = (
        {"baseline": baseline},
        [_attention(layer, vectors) if layer else read(memory)[1]],
    )
    latest = {name: first for name, module in (("local", local), ("global", wide)) if module}
    for number in range(1, core.rounds + 1):
        both = torch.cat(list(latest.values()), dim=1)
        fed = {name: both if core.cross_feed else own for name, own in latest.items()}
        outputs = {}
        if local and local.memory:
            x = _fuse(local, crops[:count], fed["local"][:count])
            change = _change(local.change, x, crop(memory[0], cells[:count], local.clamp))
            memory = memory + paste(change, written, trust, height, width)
            outputs["local"] = read(memory)
        elif local:
            x = _context(local, _fuse(local, crops, fed["local"]))
            outputs["local"] = _readout(local.readout, x, vectors)
        if wide:
            x = _fuse(wide, vectors, fed["global"])
            if rows is not None:
                x = rows = rows + _change(wide.change, x, rows)
            shares = latest["global"].softmax(1)[
                :, : None if matrices is None else len(matrices[0])
            ]
            x = _messages(wide, x, edges, shares, matrices)
            outputs["global"] = _readout(wide.readout, x, vectors)
        for name, (own, weight) in outputs.items():
            logits[f"{name}_{number}"] = own = own + first * core.residual
            latest[name] = own.detach()
            attention.append(weight)
    mix = torch.cat(attention, dim=1).softmax(1).T[..., None]
    return logits | {"final": (mix * torch.stack(list(logits.values())).detach()).sum(0)}


def literal_loss(logits: dict[str, Tensor], labels: Tensor, beta: float) -> Tensor:
    """Return one image's loss, without the baseline's term."""
    total = F.cross_entropy(logits["final"], labels)
    for module in ("local", "global"):
        own = [value for name, value in logits.items() if name.startswith(module)]
        for now, before in zip(own, [logits["baseline"], *own], strict=False):
            right = before.detach().softmax(1).gather(1, labels[:, None])[:, 0]
            weights = (1 - right).clamp(min=beta)
            errors = F.cross_entropy(now, labels, reduction="none")
            total = total + (weights / weights.sum() * errors).sum() / len(own)
    return total
