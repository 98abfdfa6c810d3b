"""One precision setting for CPUs and GPUs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models import BBoxHead, FCNMaskHead, SingleRoIExtractor
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmengine.model import BaseModel
from mmengine.optim import OptimWrapper
from mmengine.utils import apply_to
from torch import Tensor, nn

from mmvisreason.launch.device import PRECISIONS
from mmvisreason.models.acceleration import accelerated
from mmvisreason.registry import OPTIM_WRAPPERS


@contextmanager
def float32_for(precision: str) -> Iterator[None]:
    """Keep cuDNN from rounding fp32 to TF32, as it does by default. tf32 leaves it so."""
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = before and precision != "fp32"
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@contextmanager
def autocast(device: torch.device, precision: str) -> Iterator[None]:
    """Run a forward pass in ``precision``: fp32, tf32, bf16 or fp16."""
    reduced = PRECISIONS[precision] != torch.float32
    dtype = PRECISIONS[precision] if reduced else None
    with float32_for(precision), torch.autocast(device.type, dtype, enabled=reduced):
        yield


def _widen(values: Any) -> Any:
    return apply_to(values, lambda v: isinstance(v, Tensor) and v.is_floating_point(), Tensor.float)


def keep_coordinates_exact(model: nn.Module) -> None:
    """Hand float32 to the box arithmetic and losses of mmdet's heads. Ours cast by themselves.

    mmdet casts anchors and RoIs to the type of the features, and past 1024 bf16 counts in eights.
    """

    def visit(module: nn.Module, inside_ours: bool) -> None:
        stock = type(module).__module__.startswith("mmdet.") and not inside_ours
        if stock and isinstance(module, BaseDenseHead | BBoxHead | FCNMaskHead):
            module.register_forward_hook(lambda _, __, outputs: _widen(outputs))
        if stock and isinstance(module, SingleRoIExtractor):
            module.register_forward_pre_hook(lambda _, inputs: _widen(inputs))
        for child in module.children():
            ours = type(module).__module__.startswith("mmvisreason.")
            ours = ours and not isinstance(module, BaseModel)  # A detector takes any heads.
            visit(child, inside_ours or ours)

    visit(model, False)


def fill_momenta(optimizer: torch.optim.Optimizer) -> None:
    """Fused SGD needs all its momenta or none, and leaves new ones unset if fp16 skips the step."""
    for group in optimizer.param_groups:
        if isinstance(optimizer, torch.optim.SGD) and group["momentum"]:
            for parameter in filter(lambda p: p.requires_grad, group["params"]):
                if optimizer.state[parameter].get("momentum_buffer") is None:
                    optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)


@OPTIM_WRAPPERS.register_module()
class PrecisionOptimWrapper(OptimWrapper):
    """Train in any precision, with a loss scaler in fp16, without waiting for the device.

    Args:
        loss_scale: For fp16: ``'dynamic'``, a fixed number, or the arguments of ``GradScaler``.

    Attributes:
        grad_norm: The latest gradient norm before clipping, if there is clipping by norm.
    """

    def __init__(self, precision: str = "fp32", loss_scale: Any = "dynamic", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.precision = precision
        self.parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.device = self.parameters[0].device
        self._fixed_scale = None
        if not isinstance(loss_scale, dict):
            self._fixed_scale = None if loss_scale == "dynamic" else float(loss_scale)
            loss_scale = dict(init_scale=self._fixed_scale) if self._fixed_scale else {}
        self.scaler = torch.amp.GradScaler(
            self.device.type, enabled=precision == "fp16", **loss_scale
        )
        self.grad_norm: Tensor | None = None
        if self.scaler.is_enabled():
            fill_momenta(self.optimizer)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with (
            super().optim_context(model),
            autocast(self.device, self.precision),
            accelerated(model),
        ):
            yield

    def unapplied(self, step: int) -> int:
        """Return how many of the first ``step`` steps' gradients are still being accumulated."""
        return step % self._accumulative_counts

    def initialize_count_status(self, model: nn.Module, init_counts: int, max_counts: int) -> None:
        """Count from the last update: our loop computes the gradients since then again."""
        super().initialize_count_status(
            model, init_counts - self.unapplied(init_counts), max_counts
        )

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        with float32_for(self.precision):
            super().backward(self.scaler.scale(loss), **kwargs)

    def count_backward(self) -> bool:
        """Count a backward pass that was made elsewhere, and tell whether an update is due."""
        self._inner_count += 1
        return self.should_update()

    def step(self, **kwargs: Any) -> None:
        if self.clip_grad_kwargs:
            self.scaler.unscale_(self.optimizer)
            self.grad_norm = self.clip_func(self.parameters, **self.clip_grad_kwargs)
        self.scaler.step(self.optimizer, **kwargs)
        self.scaler.update(self._fixed_scale)

    def state_dict(self) -> dict[str, Any]:
        return {**self.optimizer.state_dict(), "loss_scaler": self.scaler.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the momenta and the loss scale. Rates and decay stay those of the config."""
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict(dict(state=state_dict["state"], param_groups=groups))
        for parameter, state in self.optimizer.state.items():
            for key, value in state.items():
                # Fused kernels walk a parameter and its state in memory order.
                if isinstance(value, Tensor) and value.shape == parameter.shape:
                    state[key] = torch.empty_like(parameter).copy_(value)
        if state_dict.get("loss_scaler"):
            self.scaler.load_state_dict(state_dict["loss_scaler"])
