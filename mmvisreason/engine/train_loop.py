"""The training loop."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmengine.runner import EpochBasedTrainLoop
from torch import nn

from mmvisreason.engine.compiled import CompiledStep
from mmvisreason.engine.history import History
from mmvisreason.engine.loaders import SeededBatches, derive_seed, loader_like, seed_all
from mmvisreason.engine.val_loss import keeping_buffers
from mmvisreason.errors import InputError
from mmvisreason.launch.signals import noting_signals, shielded_batches
from mmvisreason.registry import LOOPS


@LOOPS.register_module()
class TrainLoop(EpochBasedTrainLoop):
    """Train for ``max_epochs`` or ``max_iters``, from and up to any step.

    Args:
        val_interval, val_begin: In epochs, or in steps under ``max_iters``. The last step is
            always validated.
        stop_after: End after this step, without changing the schedule.

    Attributes:
        signals: The stop signals that this rank has received, which the checkpoint hook answers.
        history: The validations so far.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int | None = None,
        max_iters: int | None = None,
        stop_after: int | None = None,
        **kwargs: Any,
    ) -> None:
        if (max_epochs is None) == (max_iters is None):
            raise InputError(
                "train_cfg needs either max_epochs or max_iters. Set the other to None."
            )
        super().__init__(runner, dataloader, max_epochs or 1, **kwargs)
        self._seed = derive_seed(runner.seed, runner.rank)
        loader = self.dataloader
        batches = SeededBatches(loader.batch_sampler, self._seed)
        self.dataloader: Any = loader_like(loader, loader.dataset, batches, persistent=True)
        self.epoch_steps = len(self.dataloader)
        if not self.epoch_steps:
            raise InputError("The training set is smaller than one batch. Lower the batch size.")
        self.signals: list[int] = []
        self.history: Any = None
        self.by_epoch = max_iters is None
        if max_iters is not None:
            self._max_iters, self._max_epochs = max_iters, -(-max_iters // self.epoch_steps)
        self.last_step = min(self._max_iters, stop_after or self._max_iters)

    def skip_to(self, step: int, validations: Sequence[dict[str, Any]]) -> None:
        """Continue after ``step``, with these records of validations up to it.

        The schedules are replayed, so they are the config's.
        """
        self._iter, self._epoch = step, step // self.epoch_steps
        self.history = History(self.runner, validations)
        schedulers, scores = self.runner.param_schedulers or [], self.history.scheduled()
        for done in range(1, step + 1):
            for by_epoch in (False, True)[: 1 + (done % self.epoch_steps == 0)]:
                for scheduler in schedulers:
                    if scheduler.by_epoch == by_epoch:
                        scheduler.step()
            for scheduler in schedulers if done in scores else ():
                if getattr(scheduler, "monitor", None) in scores[done]:
                    scheduler.step(scores[done])

    @property
    def validation_is_due(self) -> bool:
        """Whether the schedule validates after the step that is done."""
        count = self._epoch if self.by_epoch else self._iter
        due = count >= max(self.val_begin, 1) and count % self.val_interval == 0
        due = due and not (self.by_epoch and self._iter % self.epoch_steps)
        return due and self.runner.val_loop is not None

    def run(self) -> nn.Module:
        self.runner.call_hook("before_train")
        self.history, self._validated_at = self.history or History(self.runner), -1
        self._decide_current_val_interval()
        if isinstance(self.runner.model, CompiledStep) and self._iter < self.last_step:
            self.runner.model.train().prepare(self.dataloader, self.runner.optim_wrapper)
        with noting_signals() as self.signals:
            if self._iter < self.last_step:
                self._accumulate_again()
            if self.validation_is_due and not self.history.is_current():
                self._validate()  # The run had been stopped between saving and scoring.
            while self._iter < self.last_step and not self.stop_training:
                self.run_epoch()
            self._validate()
        self.runner.call_hook("after_train")
        return self.runner.model

    def _batches(self) -> Iterator[tuple[int, Any]]:
        """Begin the epoch, or what is left of it, and seed each of its steps."""
        batches = self.dataloader.batch_sampler
        batches.epoch, batches.start = divmod(self._iter, self.epoch_steps)
        seed_all(derive_seed(self.runner.seed, self._epoch))
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        for index, batch in enumerate(shielded_batches(self.dataloader), batches.start):
            seed_all(derive_seed(self._seed, self._iter))
            torch.compiler.cudagraph_mark_step_begin()
            yield index, batch

    def _accumulate_again(self) -> None:
        """Recompute the gradients that awaited an update at the save. The weights are the same."""
        step, wrapper = self._iter, self.runner.optim_wrapper
        self._iter -= wrapper.unapplied(step)
        with keeping_buffers(self.runner.network):
            while self._iter < step:
                self._epoch = self._iter // self.epoch_steps
                for _, batch in self._batches():
                    self.runner.call_hook("before_repeated_iter")
                    self.runner.model.train_step(batch, optim_wrapper=wrapper)
                    self._iter += 1
                    if self._iter == step:
                        break
        self._epoch = step // self.epoch_steps

    def run_epoch(self) -> None:
        for index, batch in self._batches():
            self.run_iter(index, batch)
            if index + 1 == self.epoch_steps:
                self.runner.call_hook("after_train_epoch")
                self._epoch += 1
                self._decide_current_val_interval()
            self.runner.call_hook("after_train_step")
            if self.validation_is_due:
                self._validate()
            if self._iter == self.last_step or self.stop_training:
                return

    def _validate(self) -> None:
        if self.runner.val_loop is not None and self._validated_at != self._iter:
            self._validated_at = self._iter
            self.runner.val_loop.run()
            scheduled = self.validation_is_due or self._iter == self._max_iters
            self.history.add(self.runner.val_loop.headline, scheduled)
            self.runner.model.train()
