"""The training loop."""

from typing import Any

import torch
from mmengine.runner import EpochBasedTrainLoop
from torch import nn

from mmvisreason.engine.sampling import derive_seed, seed_host, seeded_loader
from mmvisreason.errors import InputError
from mmvisreason.registry import LOOPS


@LOOPS.register_module()
class TrainLoop(EpochBasedTrainLoop):
    """Train for ``max_epochs`` or ``max_iters``, from and up to any step.

    Args:
        val_interval, val_begin: In epochs, or in steps under ``max_iters``. The last step is
            always validated.
        stop_after: End after this step, without changing the schedule.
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
        self.dataloader: Any = seeded_loader(self.dataloader, self._seed)
        self.epoch_steps = len(self.dataloader)
        if not self.epoch_steps:
            raise InputError("The training set is smaller than one batch. Lower the batch size.")
        self.by_epoch = max_iters is None
        if max_iters is not None:
            self._max_iters, self._max_epochs = max_iters, -(-max_iters // self.epoch_steps)
        self.last_step = min(self._max_iters, stop_after or self._max_iters)

    def skip_to(self, step: int) -> None:
        """Continue after ``step``. The schedules are replayed, so they are the config's."""
        for done in range(1, step + 1):
            for by_epoch in (False, True)[: 1 + (done % self.epoch_steps == 0)]:
                for scheduler in self.runner.param_schedulers or []:
                    if scheduler.by_epoch == by_epoch:
                        scheduler.step()
        self._iter, self._epoch = step, step // self.epoch_steps

    def run(self) -> nn.Module:
        self.runner.call_hook("before_train")
        self._validated_at = -1
        while self._iter < self.last_step and not self.stop_training:
            self.run_epoch()
        self._validate()  # Also where a resumed run had been stopped between saving and scoring.
        self.runner.call_hook("after_train")
        return self.runner.model

    def run_epoch(self) -> None:
        batches = self.dataloader.batch_sampler
        batches.epoch, batches.start = divmod(self._iter, self.epoch_steps)
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        for index, batch in enumerate(self.dataloader, batches.start):
            seed = derive_seed(self._seed, self._iter)
            seed_host(seed)
            if torch.cuda.is_initialized():
                torch.cuda.manual_seed(seed)
            torch.compiler.cudagraph_mark_step_begin()
            self.run_iter(index, batch)
            ends_epoch = index + 1 == self.epoch_steps
            if ends_epoch:
                self.runner.call_hook("after_train_epoch")
                self._epoch += 1
                self._decide_current_val_interval()
            self.runner.call_hook("after_train_step")
            count = self._epoch if self.by_epoch else self._iter
            due = count >= self.val_begin and count % self.val_interval == 0
            if due and (ends_epoch or not self.by_epoch):
                self._validate()
                if self.stop_training:  # Early stopping, so this step may not have been saved.
                    self.runner.call_hook("after_train_step")
            if self._iter == self.last_step or self.stop_training:
                return

    def _validate(self) -> None:
        if self.runner.val_loop is not None and self._validated_at != self._iter:
            self._validated_at = self._iter
            self.runner.val_loop.run()
            self.runner.model.train()
