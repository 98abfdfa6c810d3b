"""A log that is never silent for long."""

import time
from typing import Any

from mmengine.hooks import LoggerHook

from mmvisreason.engine.losses import loss_hook
from mmvisreason.registry import HOOKS

_LONGEST_SILENCE = 30  # Seconds.


@HOOKS.register_module()
class ProgressHook(LoggerHook):
    """MMEngine's ``LoggerHook``, which also logs the last step, and every 30 seconds."""

    def before_run(self, runner: Any) -> None:
        super().before_run(runner)
        self._logged_at, self._due = time.monotonic(), False

    def before_train(self, runner: Any) -> None:
        self.log_metric_by_epoch &= runner.train_loop.by_epoch

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._logged_at > _LONGEST_SILENCE

    def every_n_inner_iters(self, batch_idx: int, n: int) -> bool:
        due = self._due or super().every_n_inner_iters(batch_idx, n)
        if due:
            self._logged_at = time.monotonic()
        return due

    def after_train_iter(self, runner: Any, batch_idx: int, **kwargs: Any) -> None:
        done, last = runner.iter + 1, runner.train_loop.last_step
        self._due = done == last or self._is_overdue()
        if self._due:
            loss_hook(runner).read(runner)
        if last < runner.max_iters:  # The time left is to `--max-iters`, not the schedule's end.
            share = (last - done) / (runner.max_iters - done)
            runner.message_hub.update_info("eta", runner.message_hub.get_info("eta", 0) * share)
        super().after_train_iter(runner, batch_idx, **kwargs)

    def after_val_iter(self, runner: Any, batch_idx: int, **kwargs: Any) -> None:
        self._due = self._is_overdue()
        super().after_val_iter(runner, batch_idx, **kwargs)

    def after_test_iter(self, runner: Any, batch_idx: int, **kwargs: Any) -> None:
        self._due = self._is_overdue()
        super().after_test_iter(runner, batch_idx, **kwargs)
