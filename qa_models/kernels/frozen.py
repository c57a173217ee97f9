"""An encoder's frozen lower layers, whose outputs are computed once for all the trainings of a machine."""

import copy
import time

import torch
from torch import Tensor, nn

from qa_models.features.batches import round_up
from qa_models.files.bounded_cache import BoundedCache
from qa_models.hardware.devices import SHAPE_MULTIPLE
from qa_models.kernels.encoder import Layer, layers_of, lower_states


class FrozenLayers:
    """Stands in for the embeddings and the lowest `depth` layers, on the CPU.

    A product's rounding depends on the shape of its batch. So each window is computed alone, whether or not there is a
    cache, and its states are the same to the bit whichever training computed them.
    """

    def __init__(self, depth: int, identity: str, cache: BoundedCache | None) -> None:
        """`identity` must differ whenever the weights, or the code that runs them, do."""
        self.depth, self.identity, self.cache = depth, identity, cache
        self.seconds_shared = 0.0  # spent on states that are now in the cache
        self._layers: dict[torch.dtype, list[Layer]] = {}

    @torch.no_grad()
    def states(self, encoder: nn.Module, ids: Tensor, types: Tensor, mask: Tensor) -> Tensor:
        """[batch, length, width], rounded to the precision in use. Those of the padding mean nothing."""
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
        lengths = (mask * torch.arange(1, mask.shape[1] + 1)).amax(1).tolist()
        windows = []
        for row, length in enumerate(lengths):
            window = (slice(row, row + 1), slice(round_up(max(length, 1), SHAPE_MULTIPLE)))
            windows.append(self._window(encoder, ids[window], types[window], mask[window], dtype))
        states = torch.zeros(*ids.shape, windows[0].shape[1])
        for row, window_states in enumerate(windows):
            states[row, : len(window_states)] = window_states
        return states

    def _window(self, encoder: nn.Module, ids: Tensor, types: Tensor, mask: Tensor, dtype: torch.dtype) -> Tensor:
        inputs = b"".join(tensor.numpy().tobytes() for tensor in (ids, types, mask))
        key = f"{self.identity} {dtype} {torch.get_num_threads()} ".encode() + inputs
        if self.cache and (stored := self.cache.get(key)):
            return torch.frombuffer(bytearray(stored), dtype=dtype).view(ids.shape[1], -1)
        began = time.perf_counter()
        states = lower_states(encoder, self._layers_in(encoder, dtype), ids, types, mask)[0].to(dtype)
        if self.cache and self.cache.put(key, states.contiguous().view(torch.uint8).numpy().tobytes()):
            self.seconds_shared += time.perf_counter() - began
        return states

    def _layers_in(self, encoder: nn.Module, dtype: torch.dtype) -> list[Layer]:
        """With their matrices cast once. Autocast would cast them again for every window."""

        def cast(part: nn.Module) -> nn.Module:
            return copy.deepcopy(part).to(dtype) if isinstance(part, nn.Linear) and dtype != torch.float32 else part

        if dtype not in self._layers:
            self._layers[dtype] = [Layer._make(map(cast, layer)) for layer in layers_of(encoder)[: self.depth]]
        return self._layers[dtype]
