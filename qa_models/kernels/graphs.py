"""CUDA graphs: a forward and backward pass is recorded for each batch shape, then replayed with one launch.

Recording costs about one pass, so nothing needs to be kept between trials. The pass must read nothing
back from the device, and must add to gradients that stay where they are.
"""

from collections import Counter
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from qa_models.features.batches import Batch

WARM_UPS = 2  # ordinary passes of a shape before it is recorded, so that rare shapes never are
MAX_GRAPHS = 256

Losses = dict[str, Tensor]


class Recorder:
    """CUDA's side of the work. Graphs share their memory, since only one runs at a time."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream, self.pool = device, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def warm_up(self, work: Callable[[], Losses]) -> Losses:
        """On the recording stream, since libraries set up their workspaces for each stream."""
        main = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(main)
        with torch.cuda.stream(self.stream):
            losses = work()
        main.wait_stream(self.stream)
        return losses

    def record(self, work: Callable[[], Losses]) -> tuple[Callable[[], None], Losses]:
        """A function that does the work, which recording does not, and the tensors that it then fills."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self.device), torch.cuda.graph(graph, self.pool, self.stream):
            losses = work()
        return graph.replay, losses


class Graphs:
    def __init__(self, device: torch.device) -> None:
        self.device, self.recorder = device, Recorder(device)
        self.seen: Counter[Hashable] = Counter()
        self.recorded: dict[Hashable, tuple[Batch, Callable[[], None], Losses]] = {}

    def run(self, backward: Callable[[Batch, float], Losses], batch: Batch, share: float) -> Losses:
        """`backward(batch, share)`. The losses hold only until the next call."""
        key, batch = (batch.shape, share), batch.to(self.device)
        self.seen[key] += 1
        if key not in self.recorded:
            if self.seen[key] <= WARM_UPS or len(self.recorded) >= MAX_GRAPHS:
                return self.recorder.warm_up(lambda: backward(batch, share))
            self.recorded[key] = batch, *self.recorder.record(lambda: backward(batch, share))
        inputs, replay, losses = self.recorded[key]
        torch._foreach_copy_(list(inputs.tensors.values()), list(batch.tensors.values()))
        replay()
        return losses
