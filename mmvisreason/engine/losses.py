"""Read the losses from the device only when they are logged, and stop when they are not finite."""

import math
from typing import Any

import torch
from mmengine.hooks import LoggerHook, RuntimeInfoHook
from torch import Tensor

from mmvisreason.errors import RunError
from mmvisreason.launch.group import from_all

_MAX_UNREAD_STEPS = 200
_FP16_PATIENCE = 10  # Steps in a row. The scaler skips a step whose loss overflowed.


def diverged(runner: Any, what: str) -> RunError:
    """Describe the end of a run that is no longer finite."""
    last = runner.message_hub.get_info("last_ckpt")
    kept = f"The last finite checkpoint is {last}." if last else "No checkpoint was saved."
    return RunError(
        f"Training diverged: {what}. {kept} Lower the learning rate, or clip the "
        "gradients with `--cfg-options optim_wrapper.clip_grad.max_norm=10`."
    )


class LossHook(RuntimeInfoHook):
    """MMEngine's ``RuntimeInfoHook``, without its wait for the device on each term of each step."""

    def before_run(self, runner: Any) -> None:
        self.last_loop_stage = None
        self._unread: list[tuple[int, dict[str, Tensor]]] = []
        self._bad_in_a_row = 0
        self._fault: tuple[int, str] | None = None
        intervals = [hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)]
        self._interval = min([_MAX_UNREAD_STEPS, *intervals])

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        terms = {**outputs, "grad_norm": runner.optim_wrapper.grad_norm}
        self._unread.append(
            (runner.iter + 1, {k: v.detach() for k, v in terms.items() if v is not None})
        )
        loop = runner.train_loop
        ends = batch_idx + 1 == loop.epoch_steps or runner.iter + 1 == loop.last_step
        if ends or self.every_n_inner_iters(batch_idx, self._interval):
            self.check(runner)

    def before_val(self, runner: Any) -> None:
        self.check(runner)
        super().before_val(runner)

    def read(self, runner: Any) -> None:
        """Pass this rank's unread steps on to the log."""
        unread, self._unread = self._unread, []
        tensors = [term.float().reshape(()) for _, terms in unread for term in terms.values()]
        values = iter(torch.stack(tensors).tolist() if tensors else [])
        patience = _FP16_PATIENCE if runner.optim_wrapper.scaler.is_enabled() else 1
        for step, terms in unread:
            numbers = {name: next(values) for name in terms}
            bad = [name for name in numbers if "loss" in name and not math.isfinite(numbers[name])]
            self._bad_in_a_row = self._bad_in_a_row + 1 if bad else 0
            if self._bad_in_a_row >= patience and self._fault is None:
                named = ", ".join(f"{name} is {numbers[name]}" for name in bad[1:] or bad)
                self._fault = (step, f"at step {step} on rank {runner.rank}, {named}")
            for name, number in numbers.items():
                if math.isfinite(number):
                    runner.message_hub.update_scalar(f"train/{name}", number)

    def check(self, runner: Any) -> None:
        """Stop if any rank has diverged. All ranks call this together."""
        self.read(runner)
        if faults := list(filter(None, from_all(self._fault))):
            raise diverged(runner, min(faults)[1])


def loss_hook(runner: Any) -> LossHook:
    """Return the runner's hook."""
    return next(hook for hook in runner.hooks if isinstance(hook, LossHook))
