"""Deciding whether a training shares the outputs of its frozen layers with the machine's other trainings."""

import os
from typing import Any

import torch

from qa_models.errors import InputError
from qa_models.files.bounded_cache import BoundedCache
from qa_models.files.cache import LAYOUT, cache_root, digest
from qa_models.kernels.encoder import layers_of, runs_here
from qa_models.kernels.frozen import FrozenLayers
from qa_models.models.base import QAModel
from qa_models.models.encoder_model import EncoderModel
from qa_models.models.pretrained import encoder_of
from qa_models.training.checkpoint import tensors_digest

LIMIT_VARIABLE = "QASEARCH_FROZEN_GB"
DEFAULT_LIMIT = 10.0  # GB
LEAST_WEIGHTS = 1_000_000  # Smaller layers are quicker to run in batches than to read, window by window.


def share_frozen_layers(model: QAModel, epoch_tokens: int, dtype: torch.dtype) -> FrozenLayers | None:
    """Have the model's encoder take its frozen layers' outputs from the cache, where that pays.

    It does not on a GPU, which computes them faster than a disk gives them.
    """
    if not (isinstance(model, EncoderModel) and model.recipe.frozen_layers and runs_here(model.reader)):
        return None
    encoder, depth = encoder_of(model.reader), model.recipe.frozen_layers
    in_layers = [weight for layer in layers_of(encoder)[:depth] for part in layer for weight in _weights(part)]
    if not in_layers[0].is_cpu or sum(weight.numel() for weight in in_layers) < LEAST_WEIGHTS:
        return None
    in_embeddings = [weight for name, weight in encoder.named_parameters() if name.startswith("embeddings")]
    weights = tensors_digest({str(number): weight for number, weight in enumerate([*in_embeddings, *in_layers])})
    identity = digest(LAYOUT, weights, _shape(encoder), torch.__version__, torch.backends.cpu.get_cpu_capability())
    limit = _limit()
    # An epoch that is larger than the cache would push out its own windows before it met them again.
    fits = epoch_tokens * encoder.config.hidden_size * dtype.itemsize <= limit
    encoder.frozen = FrozenLayers(depth, identity, BoundedCache(cache_root() / "frozen", limit) if fits else None)
    return encoder.frozen


def _weights(part: Any) -> list[torch.Tensor]:
    return list(part.parameters()) if isinstance(part, torch.nn.Module) else []


def _shape(encoder: Any) -> dict[str, str]:
    """Its configuration, less its path and its dropout, which the frozen layers do not use."""
    settings = encoder.config.to_dict().items()
    return {key: str(value) for key, value in settings if not key.startswith("_") and "dropout" not in key}


def _limit() -> int:
    """In bytes."""
    given = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f"{LIMIT_VARIABLE}: should be a number of gigabytes, found '{given}'") from None
