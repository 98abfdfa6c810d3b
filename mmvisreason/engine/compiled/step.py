"""The model's wrapper under ``--compile``. It takes DDP's place, and sums the gradients itself."""

import logging
import time
from typing import Any

from mmengine.dist import get_rank, get_world_size
from mmengine.logging import print_log
from mmengine.registry import MODEL_WRAPPERS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmvisreason.engine.compiled.comparison import differences
from mmvisreason.engine.compiled.graphs import Recorder
from mmvisreason.engine.compiled.passes import Passes
from mmvisreason.engine.compiled.shapes import survey
from mmvisreason.engine.compiled.update import Gradients, Update
from mmvisreason.engine.loaders import seeded_aside
from mmvisreason.engine.precision import float32_for
from mmvisreason.engine.val_loss import keeping_buffers
from mmvisreason.errors import RunError
from mmvisreason.launch.group import from_all
from mmvisreason.models.plain import is_hooked
from mmvisreason.models.rcnn import BatchedRCNN, ChannelsLastPreprocessor


def obstacle(model: Any) -> str | None:
    """Say what keeps `model`'s whole step from being compiled, if anything does."""
    if type(model) is not BatchedRCNN or not model.is_batched:
        return "it is no BatchedRCNN with both batched heads"
    if not isinstance(model.data_preprocessor, ChannelsLastPreprocessor):
        return "its preprocessor is not ChannelsLastPreprocessor"
    if any(isinstance(module, nn.SyncBatchNorm) for module in model.modules()):
        return "it has synchronised norms"
    in_masks = model.roi_head.mask_head.modules() if model.with_mask else ()
    if any(isinstance(module, _BatchNorm) and module.training for module in in_masks):
        return "unfilled RoIs would enter its mask head's batch statistics"
    return None


@MODEL_WRAPPERS.register_module(name="mmvisreason.CompiledStep")
class CompiledStep(nn.Module):
    """Trains `module` in fixed shapes. A batch that does not fit them takes an eager step.

    Attributes:
        eager_steps: How many batches did not fit.
    """

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module: Any = module
        self.eager_steps = 0
        self._recorded: list[Any] | None = None

    def val_step(self, data: Any) -> Any:
        """Validate eagerly, with the usual padding."""
        return self.module.val_step(data)

    def _conditions(self, wrapper: Any) -> list[Any]:
        """List what a recording takes for granted, and a hook of the user's may change."""
        conditions: list[Any] = []
        for module in self.module.modules():
            conditions += [module.training, is_hooked(module)]
            for tensor in (*module._parameters.values(), *module._buffers.values()):
                conditions += [] if tensor is None else [tensor.data_ptr(), tensor.requires_grad]
        return conditions + [p.grad is None for p in wrapper.parameters]

    def prepare(self, loader: Any, wrapper: Any) -> None:
        """Choose the shapes, compile, record, and compare with the eager step, on all ranks."""
        began, network = time.monotonic(), self.module
        self._shapes, examples = survey(network, loader, get_world_size())
        shapes, self._images = self._shapes, len(examples[0]["inputs"])
        network.data_preprocessor.canvases = shapes.canvases
        sizes = ", ".join(f"{height}×{width}" for height, width in shapes.canvases)
        print_log(
            f"Compiling for batches of {sizes}, which add {shapes.padding:.1%} of padding, and for "
            f"{shapes.objects} objects an image. Each size takes minutes the first time.",
            "current",
        )
        self._examples = examples
        faults = self._record(wrapper)
        if failed := [own for own in from_all(faults and (get_rank(), faults)) if own]:
            rank, faults = failed[0]
            raise RunError(
                f"On rank {rank}, the compiled step differs from the eager one: "
                f"{', '.join(faults)}. Train without `--compile`, or try another PyTorch."
            )
        print_log(f"Compiled in {time.monotonic() - began:.0f} s.", "current")

    def _record(self, wrapper: Any) -> list[str]:
        """Make the passes and the update anew. Return how the step differs from the eager one."""
        network = self.module
        trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
        pending = {p: p.grad for p in trainable if p.grad is not None}
        self._passes: Any = None  # Frees any earlier recording.
        network.zero_grad()
        self._gradients, self._recorder = Gradients(trainable), Recorder(trainable[0].device)
        faults: list[str] = []
        with keeping_buffers(network), seeded_aside():
            if any(map(is_hooked, network.modules())):
                remark = "A recording cannot call the model's hooks, so the steps run eagerly."
                print_log(remark, "current", logging.WARNING)
            else:
                faults = self._record_passes(wrapper.precision)
        self._gradients.flat.zero_()
        self._update = Update(wrapper, self._gradients, self._recorder)
        for parameter, grad in pending.items():
            parameter.grad.copy_(grad)
        self._recorded = self._conditions(wrapper)
        return faults

    def _record_passes(self, precision: str) -> list[str]:
        passes = Passes(self.module, self._shapes, self._images, self._gradients, precision)
        for batch in self._examples:
            compiled = passes.load(*self.module.data_preprocessor(batch, True).values())
            if compiled is None:
                continue
            if self._passes is None:
                self._passes = passes
                for own in passes.by_canvas.values():
                    own.prepare(self._recorder)
            if (faults := differences(passes, compiled)) is not None:
                self._examples = [batch]
                return faults
        return ["no batch fits its shapes"]

    def train_step(self, data: Any, optim_wrapper: Any) -> dict[str, Tensor]:
        """Add a batch's gradients, update if that is due, and return the terms to log."""
        if self._conditions(optim_wrapper) != self._recorded:
            print_log(
                "The model's mode, hooks or trained weights have changed. Recording again.",
                "current",
            )
            if faults := self._record(optim_wrapper):
                raise RunError(f"The compiled step now differs from the eager one: {faults[0]}.")
        network, gradients = self.module, self._gradients
        gradients.weight.fill_(optim_wrapper.scale_loss(1.0) / get_world_size())
        if optim_wrapper.scaler.is_enabled():
            gradients.weight.copy_(optim_wrapper.scaler.scale(gradients.weight))
        data = network.data_preprocessor(data, True)
        compiled = self._passes and self._passes.load(data["inputs"], data["data_samples"])
        terms = compiled and compiled()
        if terms is None:
            self.eager_steps += 1
            with optim_wrapper.optim_context(network):
                loss, terms = network.parse_losses(network(**data, mode="loss"))
            with float32_for(optim_wrapper.precision):
                gradients.add([loss], [gradients.weight])
        if optim_wrapper.count_backward():
            self._update()
        return {name: term.detach() for name, term in terms.items()}
