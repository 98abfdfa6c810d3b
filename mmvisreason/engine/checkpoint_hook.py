"""When checkpoints are written, and which are kept."""

import math
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from mmengine.hooks import EarlyStoppingHook, Hook
from mmengine.optim.scheduler import ReduceOnPlateauParamScheduler

from mmvisreason.engine.checkpoints import plain, write_checkpoint
from mmvisreason.engine.losses import loss_hook
from mmvisreason.engine.work_dir import WorkDir
from mmvisreason.errors import InputError
from mmvisreason.launch.group import Poll, on_main
from mmvisreason.launch.signals import Stopped
from mmvisreason.registry import HOOKS
from mmvisreason.weights import Checkpoint, read_checkpoint

_SIGNS = {"greater": 1, "less": -1}
_KEY = "default_hooks.checkpoint"


def _validation(runner: Any) -> list[Any]:
    """Describe what is scored, without the data's folder, which may differ from job to job."""
    dataset = runner.cfg.val_dataloader.dataset
    name = Path(dataset.get("ann_file") or "").name
    return plain([len(runner.val_dataloader.dataset), name, dataset.get("pipeline")])


@HOOKS.register_module()
class CheckpointHook(Hook):
    """Save every ``interval`` epochs, or steps without ``by_epoch``, and after the last step.

    It also saves by the clock, before a validation, and on a stop signal, after which it ends the
    run. Such an interim checkpoint goes once the next is complete.

    Args:
        max_keep_ckpts: How many to keep, or -1 for all. Old ones go once the new one is complete.
        save_best: A metric's key, or ``'auto'`` for the first, or None. The weights with its best
            value are kept as ``best.pth``.
        rule: Whether ``'greater'`` or ``'less'`` is better. By default, less for a loss.
        minutes: The longest time between two saves, or None.
        save_last: Whether to save after the schedule's last step. `--max-iters` always saves.
        save_optimizer: Without it, a run resumes with fresh momenta. Interim checkpoints keep them.
        save_param_scheduler: Makes no difference, since a resumed run replays its schedule.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        interval: int = 1,
        by_epoch: bool = True,
        max_keep_ckpts: int = -1,
        save_best: str | None = "auto",
        rule: str | None = None,
        minutes: float | None = 15,
        save_last: bool = True,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
    ) -> None:
        if rule not in (None, *_SIGNS):
            raise InputError(f"{_KEY}.rule={rule!r} must be 'greater' or 'less'.")
        if not isinstance(save_best, str | None):
            raise InputError(f"{_KEY}.save_best={save_best!r} must be one key.")
        if not (type(interval) is type(max_keep_ckpts) is int):
            raise InputError(f"{_KEY}.interval and .max_keep_ckpts must be whole numbers.")
        self.interval, self.by_epoch, self.minutes = interval, by_epoch, minutes or math.inf
        self.max_keep_ckpts = max_keep_ckpts
        self.save_last, self.save_optimizer = save_last, save_optimizer
        self.save_best, self.rule = save_best, rule
        self._interim: Path | None = None
        self._poll = Poll()
        self._best: dict[str, float] = {}

    def after_resume(self, runner: Any, checkpoint: Checkpoint) -> None:
        """Called once the run stands where ``checkpoint`` left it."""
        path = Path(checkpoint.source)
        runner.message_hub.update_info("last_ckpt", str(path))
        if (
            checkpoint.meta.get("interim")
            and path.parent.resolve() == Path(runner.work_dir).resolve()
        ):
            self._interim = Path(runner.work_dir, path.name)

    def before_train(self, runner: Any) -> None:
        """Find a misspelt metric or a damaged best.pth now, and not after the first epoch."""
        self._saved_step, self._saved_time = runner.iter, time.monotonic()
        if self.save_best and runner.val_loop is not None:
            on_main(lambda: self._read_best(runner))
        monitors = {
            f"{type(user).__name__}'s monitor={user.monitor!r}": user.monitor
            for user in [*runner.hooks, *(runner.param_schedulers or [])]
            if isinstance(user, EarlyStoppingHook | ReduceOnPlateauParamScheduler)
        }
        if runner.val_loop is None or (self.save_best in (None, "auto") and not monitors):
            return
        names = runner.val_loop.score_names()
        if self.save_best:
            self._best_key(names)
        for setting, monitor in monitors.items():
            if monitor not in names:
                raise InputError(f"{setting} must be one of {names}.")

    def after_train_step(self, runner: Any) -> None:
        """Called by our loop once a step, and any epoch that it ends, has been counted."""
        loop = runner.train_loop
        period = self.interval * (loop.epoch_steps if self.by_epoch else 1)
        last = runner.iter == loop.last_step
        planned = period > 0 and runner.iter % period == 0
        planned |= last and (self.save_last or loop.last_step < loop.max_iters)
        stop, overdue = self._ask_ranks(runner)
        interim = not last and (overdue or loop.validation_is_due or loop.stop_training)
        if planned or stop or interim:
            loss_hook(runner).check(runner)
            whole = self.by_epoch and runner.iter % loop.epoch_steps == 0
            name = f"epoch_{runner.epoch}.pth" if whole else f"iter_{runner.iter}.pth"
            path = Path(runner.work_dir, name)
            on_main(lambda: self._save(runner, path, interim=not planned))
            self._saved_step, self._saved_time = runner.iter, time.monotonic()
            runner.message_hub.update_info("last_ckpt", str(path))
        self._stop_on(runner, stop)

    def after_val_iter(self, runner: Any, **_: Any) -> None:
        """A validation can be left at any time, as its step has been saved."""
        self._stop_on(runner, self._ask_ranks(runner)[0])

    after_val_loss_iter = after_val_iter

    def _ask_ranks(self, runner: Any) -> tuple[int, bool]:
        """Return the signal that any rank has received, or 0, and whether a save is overdue."""
        overdue = time.monotonic() - self._saved_time > 60 * self.minutes
        signal = max(runner.train_loop.signals, default=0)
        # The answer comes late, so a rank that finds a save overdue says since which step.
        signal, since = self._poll(signal, self._saved_step + 1 if overdue else 0)
        return signal, since > self._saved_step

    def _stop_on(self, runner: Any, signal: int) -> None:
        if signal:
            runner.visualizer.close()
            raise Stopped(signal, runner.iter, runner.message_hub.get_info("last_ckpt"))

    def _save(self, runner: Any, path: Path, interim: bool) -> None:
        more = dict(interim=interim, validations=runner.train_loop.history.records)
        write_checkpoint(runner, path, optimizer=self.save_optimizer or interim, **more)
        folder = WorkDir(path.parent)
        folder.set_latest(path)
        if self._interim not in (None, path):
            self._interim.unlink(missing_ok=True)
        self._interim = path if interim else None
        if self.max_keep_ckpts > 0:
            folder.prune(self.max_keep_ckpts)

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if self.save_best and metrics:
            on_main(lambda: self._save_best(runner, metrics))

    def _best_key(self, names: Collection[str]) -> str:
        for name in names:
            if self.save_best in ("auto", name, name.partition("/")[2]):
                return name
        raise InputError(
            f"{_KEY}.save_best={self.save_best!r} must be 'auto' or one of {list(names)}."
        )

    def _read_best(self, runner: Any) -> None:
        """Take the scores to beat from the file, unless they no longer compare with this run's."""
        path = Path(runner.work_dir, "best.pth")
        if not path.is_file():
            return
        meta, same = read_checkpoint(path).meta, _validation(runner)
        ahead = meta.get("epoch", 0) > runner.epoch
        if meta.get("epoch_steps") == runner.train_loop.epoch_steps:
            ahead = meta["iter"] > runner.iter
        if ahead or meta.get("validation", same) != same:
            aside = path.replace(path.with_name(f"best_until_{runner.timestamp}.pth"))
            why = "is from a later step" if ahead else "was chosen by another validation"
            runner.logger.warning(f"best.pth {why}, and is now {aside.name}.")
        else:
            self._best = meta.get("metrics", {})

    def _save_best(self, runner: Any, metrics: dict[str, float]) -> None:
        key = self._best_key(metrics)
        sign = _SIGNS[self.rule or ("less" if "loss" in key else "greater")]
        best = self._best.get(key, -sign * math.inf)
        if isinstance(metrics[key], int | float) and sign * metrics[key] > sign * best:
            path = Path(runner.work_dir, "best.pth")
            more = dict(metrics=metrics, validation=_validation(runner))
            write_checkpoint(runner, path, optimizer=False, **more)
            self._best = dict(metrics)
