"""Every validation of a run, kept in its work directory so that a resumed run knows them too."""

import json
from pathlib import Path
from typing import Any

from mmengine.hooks import EarlyStoppingHook

from mmvisreason.engine.scoring import as_numbers
from mmvisreason.files import write_json
from mmvisreason.launch.group import on_main


class History:
    """The records of ``history.json`` up to the runner's step: a step, an epoch and the scores."""

    def __init__(self, runner: Any) -> None:
        self.runner, self.path = runner, Path(runner.work_dir, "history.json")
        stored = on_main(lambda: json.loads(self.path.read_bytes()) if self.path.exists() else [])
        self.records = [record for record in stored if record["step"] <= runner.iter]
        for hook in runner.hooks:
            if isinstance(hook, EarlyStoppingHook):  # It regains its best score and its patience.
                for record in self.records:
                    if hook.monitor in record:
                        hook.after_val_epoch(runner, record)

    def has(self, step: int) -> bool:
        """Tell whether ``step`` is the latest that has been validated."""
        return bool(self.records) and self.records[-1]["step"] == step

    def add(self, scores: dict[str, Any]) -> None:
        """Record the scores of the runner's step."""
        if self.has(self.runner.iter):
            self.records.pop()
        self.records.append(
            dict(step=self.runner.iter, epoch=self.runner.epoch) | as_numbers(scores)
        )
        on_main(lambda: write_json(self.path, self.records))
