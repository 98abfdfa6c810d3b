"""Let several programs run by turns, so that a drifting machine slows them all alike.

Each is an unmodified command in its own process, with its own allocator and peak memory. It
reports after a number of steps and then sleeps, loader workers included, until its next turn.
"""

import json
import os
import resource
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook

from tools.benchmarks.counters import count

_PIPE_VARIABLE = "BENCHMARK_PIPE"


class Player:
    """The benchmark's handle on one program. ``deadline`` is a time of ``time.monotonic``."""

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], log: Path, deadline: float | None
    ) -> None:
        self._log, self._deadline = log, deadline
        reading, writing = os.pipe()
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command,
                env={**os.environ, **env, _PIPE_VARIABLE: str(writing)},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[writing],
                start_new_session=True,
            )
        os.close(writing)
        self._reports = os.fdopen(reading)

    def wait(self) -> dict[str, float]:
        """Return the program's next report, and put it to sleep. The first says it is ready."""
        left = None if self._deadline is None else max(self._deadline - time.monotonic(), 0)
        if not select.select([self._reports], [], [], left)[0]:
            raise TimeoutError(f"Time ran out for this program:\n{self._log.read_text()[-1000:]}")
        line = self._reports.readline()
        if not line:
            raise RuntimeError(
                f"A program ended before its turn did:\n{self._log.read_text()[-3000:]}"
            )
        os.killpg(self._process.pid, signal.SIGSTOP)
        return json.loads(line)

    def begin(self, steps: int, counting: bool = False) -> None:
        """Wake the program for a turn of ``steps`` steps."""
        os.killpg(self._process.pid, signal.SIGCONT)
        os.write(self._process.stdin.fileno(), f"{steps} {int(counting)}\n".encode())  # type: ignore[union-attr]

    def play(self, steps: int, counting: bool = False) -> dict[str, float]:
        """Run ``steps`` steps. Return seconds, images and peak bytes, or the last step's counts."""
        self.begin(steps, counting)
        return self.wait()

    def close(self) -> None:
        """End the program."""
        with suppress(ProcessLookupError):  # Its loader workers may have outlived it.
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._reports.close()


class Turns(Hook):
    """The program's side: an MMEngine hook, or two calls around each step of another loop."""

    priority = "LOWEST"
    clock = staticmethod(time.perf_counter)
    images_a_pass = 1  # Where our test loop lets images share a pass, so many make a step.

    def __init__(self) -> None:
        self._gpu = torch.cuda.is_available()
        self._batches = 1
        self._left: int | None = None
        self._stack = ExitStack()

    def _end_turn(self, report: dict[str, float]) -> None:
        os.write(int(os.environ[_PIPE_VARIABLE]), json.dumps(report).encode() + b"\n")
        self._left, self._counting = map(int, input().split())
        self._images, self._start = 0, self.clock()

    def _report(self) -> dict[str, float]:
        if self._counting:
            return dict(waits=self._counts.waits, operators=self._counts.operators)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        if self._gpu:
            torch.cuda.synchronize()
            peak = torch.cuda.max_memory_allocated()
        return dict(seconds=self.clock() - self._start, images=self._images, peak=peak)

    def before_step(self) -> None:
        """Call once the batch is loaded."""
        if self._left is None:
            self._end_turn({})
        if self._counting:
            self._counts = self._stack.enter_context(count("cuda" if self._gpu else "cpu"))

    def after_step(self, images: int) -> None:
        """Call once the step is logged."""
        self._stack.close()
        self._images += images
        self._left = (self._left or 0) - 1
        if not self._left:
            self._end_turn(self._report())

    def before_test(self, runner: Any) -> None:
        if getattr(runner.test_loop, "batches_at_hand", 1) > 1:
            self._batches = runner.test_loop.batches_at_hand = self.images_a_pass

    def _before_iter(self, runner: Any, batch_idx: int, **_: Any) -> None:
        if batch_idx % self._batches == 0:
            self.before_step()

    def _after_iter(self, runner: Any, batch_idx: int, data_batch: Any, **_: Any) -> None:
        if (batch_idx + 1) % self._batches == 0:
            self.after_step(len(data_batch["inputs"]) * self._batches)
