"""Turns on the simulated GPU: one step is counted and recorded, and the later ones run dry."""

import time
from dataclasses import asdict

import torch

from tools.benchmarks.turns import Turns
from tools.simulated_gpu.counting import count
from tools.simulated_gpu.dry import Tape, recording, replaying


class DryTurns(Turns):
    """A step lasts from the end of the last one, so it includes receiving its batch.

    Every batch must be the same. The seconds are CPU seconds of all threads, without the workers'.
    """

    clock = staticmethod(time.process_time)
    images_a_pass = 4
    _tape: Tape | None = None

    def _report(self) -> dict[str, float]:
        if not self._counting:
            return dict(seconds=self.clock() - self._start, images=self._images)
        torch.cuda.empty_cache()  # A dry step touches no memory.
        return dict(asdict(self._costs.total), images=self._images)

    def before_step(self) -> None:
        if self._left is None:
            self._end_turn({})

    def after_step(self, images: int) -> None:
        super().after_step(images)
        if self._counting:
            self._costs = self._stack.enter_context(count())
            self._tape = self._stack.enter_context(recording())
        elif self._tape is not None:
            self._stack.enter_context(replaying(self._tape))
