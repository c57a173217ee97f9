"""LoRA (Hu et al., 2021) through `peft`: a small trained change to each linear layer, whose own weights stay fixed."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

# The change is scaled by this over the rank. With it fixed, the best learning rate hardly depends on the rank.
ALPHA = 32


def add_adapters(encoder: nn.Module, rank: int) -> None:
    """Adapt each linear layer that is not frozen, and freeze all but the adapters."""
    from peft import LoraConfig, inject_adapter_in_model

    linear = [name for name, m in encoder.named_modules() if isinstance(m, nn.Linear) and m.weight.requires_grad]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=ALPHA, target_modules=linear), encoder)


@contextmanager
def merged(model: nn.Module) -> Iterator[None]:
    """Meanwhile, each adapted layer is a plain one that computes the same.

    They are copies: peft's own merging and unmerging would round the weights, and a training could not go on exactly.
    """
    adapted: dict[str, Any] = {name: module for name, module in model.named_modules() if hasattr(module, "lora_A")}
    try:
        for name, layer in adapted.items():
            plain = copy.deepcopy(layer.get_base_layer())
            with torch.no_grad():
                plain.weight += layer.get_delta_weight(*layer.active_adapters)
            model.set_submodule(name, plain)
        yield
    finally:
        for name, layer in adapted.items():
            model.set_submodule(name, layer)
