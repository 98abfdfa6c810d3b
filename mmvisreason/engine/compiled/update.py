"""The gradients in one buffer, and the optimiser's step on them as a CUDA graph."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from mmengine.dist import get_world_size
from torch import Tensor

from mmvisreason.engine.compiled.graphs import Recorder
from mmvisreason.ops import transfer

_RECORDABLE = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW)
_ALIGNMENT = 64  # Values.


class Gradients:
    """Gives each of the trainable `parameters` a gradient that stays at its address.

    Attributes:
        flat: All of them.
        weight: What the next loss counts for. A recorded backward pass reads it.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters = list(parameters)
        sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in parameters]
        self.flat, self.weight = parameters[0].new_zeros(sum(sizes)), parameters[0].new_ones(())
        for parameter, part in zip(parameters, self.flat.split(sizes), strict=True):
            parameter.grad = part.as_strided(parameter.shape, parameter.stride())

    def add(self, outputs: Sequence[Tensor], grads: Sequence[Tensor], *more: Tensor) -> list[Any]:
        """Add the parameters' gradients to the buffer, and return those of `more` tensors."""
        found = torch.autograd.grad(outputs, [*more, *self.parameters], grads, allow_unused=True)
        pairs = zip(self.parameters, found[len(more) :], strict=True)
        if used := [(parameter.grad, grad) for parameter, grad in pairs if grad is not None]:
            torch._foreach_add_(*zip(*used, strict=True))
        return list(found[: len(more)])


def _settings(optimizer: torch.optim.Optimizer) -> list[Any]:
    """List what a recording holds as numbers, and the state whose addresses it holds."""
    groups, varying = optimizer.param_groups, ("lr", "params")
    numbers = [value for group in groups for key, value in group.items() if key not in varying]
    return numbers + [
        own.data_ptr() for state in optimizer.state.values() for own in state.values()
    ]


class Update:
    """Sums the ranks' gradients, steps, and clears them.

    Only the learning rates may change under the recording. With another optimiser than fused SGD,
    Adam or AdamW, or under a momentum schedule, the step is launched as usual.
    """

    def __init__(self, wrapper: Any, gradients: Gradients, recorder: Recorder) -> None:
        self._wrapper, self._gradients = wrapper, gradients
        optimizer, groups = wrapper.optimizer, wrapper.optimizer.param_groups
        self._recorded: list[Any] | None = None
        suits = all(group.get("fused") and not group.get("dampening") for group in groups)
        if not (recorder.records and suits and type(optimizer) in _RECORDABLE):
            return
        self._rates = gradients.flat.new_zeros(len(groups))
        before = [dict(group) for group in groups]
        for group, rate in zip(groups, self._rates, strict=True):
            group.update(lr=rate, **({"capturable": True} if "capturable" in group else {}))
        with recorder.rehearsing():
            self._make_state(optimizer)
            wrapper.scaler.scale(gradients.weight)  # Makes the scaler's own.
        self._replay = recorder.record(self._step)
        self._norm, wrapper.grad_norm = wrapper.grad_norm, None
        for group, own in zip(groups, before, strict=True):
            group.update(own)
        self._recorded = _settings(optimizer)

    @staticmethod
    def _make_state(optimizer: torch.optim.Optimizer) -> None:
        """Take a step at a learning rate of 0, and undo all but the allocation of the state."""

        def tensors() -> list[Tensor]:
            return [value for state in optimizer.state.values() for value in state.values()]

        before = {tensor: tensor.clone() for tensor in tensors()}
        optimizer.step()
        for tensor in tensors():
            tensor.copy_(before[tensor]) if tensor in before else tensor.zero_()

    def _step(self) -> None:
        self._wrapper.step()
        self._gradients.flat.zero_()

    def __call__(self) -> None:
        if get_world_size() > 1:
            dist.all_reduce(self._gradients.flat)
        wrapper, optimizer = self._wrapper, self._wrapper.optimizer
        if self._recorded is None or self._recorded != _settings(optimizer):
            self._step()
            return
        transfer.overwrite(
            self._rates, torch.tensor([group["lr"] for group in optimizer.param_groups])
        )
        self._replay()
        wrapper.grad_norm = None if self._norm is None else self._norm.clone()
