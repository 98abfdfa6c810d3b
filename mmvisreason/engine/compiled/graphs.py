"""Record functions as CUDA graphs. On a CPU, they are simply called."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch


class Recorder:
    """Records graphs that share one memory pool.

    A graph's results therefore last only until a graph runs that was not recorded right after it.
    """

    def __init__(self, device: torch.device) -> None:
        self.records = device.type == "cuda"
        if self.records:
            self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Run code on the stream that will record it, to compile it and let libraries allocate."""
        if not self.records:
            yield
            return
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)

    def record(self, function: Callable[[], None]) -> Callable[[], None]:
        """Return a call that repeats `function`'s work on the same tensors."""
        if not self.records:
            return function
        graph = torch.cuda.CUDAGraph()
        # The loader's thread pins memory meanwhile, which the default mode would take for an error.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            function()
        return graph.replay
