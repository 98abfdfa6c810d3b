"""Every validation of a run, kept in its work directory so that a resumed run knows them too."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.hooks import EarlyStoppingHook

from mmvisreason.engine.scoring_loops import as_numbers
from mmvisreason.errors import InputError
from mmvisreason.files import write_json
from mmvisreason.launch.group import on_main


class History:
    """The records of ``history.json`` up to the runner's step: a step, an epoch and the scores.

    Args:
        earlier: The records in the checkpoint that is resumed, which may be from another folder.
    """

    def __init__(self, runner: Any, earlier: Sequence[dict[str, Any]] = ()) -> None:
        self.runner, self.path = runner, Path(runner.work_dir, "history.json")
        stored = on_main(self._read)
        # With another batch size, a run in epochs has other steps.
        self._clock = "epoch" if runner.train_loop.by_epoch else "step"
        known = {record[self._clock]: record for record in [*earlier, *stored]}
        # Later ones are of steps that are about to be taken again.
        self.records = [known[at] for at in sorted(known) if at <= self._now()[self._clock]]
        if self.records != stored:
            self._write()
        for hook in runner.hooks:
            if isinstance(hook, EarlyStoppingHook):  # It regains its best score and its patience.
                for record in self.records:
                    if hook.monitor in record:
                        hook.after_val_epoch(runner, record)

    def _read(self) -> list[dict[str, Any]]:
        try:
            stored = json.loads(self.path.read_bytes()) if self.path.exists() else []
            return [dict(r, step=int(r["step"]), epoch=float(r["epoch"])) for r in stored]
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{self.path} is damaged, or not a run's. Move it away.") from error

    def _now(self) -> dict[str, float]:
        step = self.runner.iter
        return dict(step=step, epoch=step / self.runner.train_loop.epoch_steps)

    def _write(self) -> None:
        on_main(lambda: write_json(self.path, self.records))

    def is_current(self) -> bool:
        """Tell whether the runner's step has been validated."""
        return any(record[self._clock] == self._now()[self._clock] for record in self.records[-1:])

    def scheduled(self) -> dict[int, dict[str, Any]]:
        """Return the records that an unbroken run would have too, by their step in this run."""
        unit = self.runner.train_loop.epoch_steps if self._clock == "epoch" else 1
        return {round(r[self._clock] * unit): r for r in self.records if r.get("scheduled", True)}

    def add(self, scores: dict[str, Any], scheduled: bool) -> None:
        """Record the scores of the runner's step, and whether they are due only to its stopping."""
        if self.is_current():
            self.records.pop()
        self.records.append(
            self._now() | as_numbers(scores) | ({} if scheduled else {"scheduled": False})
        )
        self._write()
