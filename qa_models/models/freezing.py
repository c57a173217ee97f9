"""How much of an encoder trains: frozen embeddings and layers, lower rates for lower layers, and LoRA."""

from dataclasses import dataclass, field
from typing import Any

from torch import nn

from qa_models.errors import InputError
from qa_models.models.depths import Depths
from qa_models.models.lora import add_adapters
from qa_models.recipes.settings import EncoderRecipe


@dataclass
class Limits:
    """What a training must know of the encoders that it does not train whole."""

    without_dropout: list[nn.Module] = field(default_factory=list)
    rate_factors: dict[nn.Parameter, float] = field(default_factory=dict)


def check_limits(reader: Any, depths: Depths, recipe: EncoderRecipe, source: str) -> None:
    """Raise `InputError` unless the encoder has the parts that `recipe` speaks of."""
    has_decoder = getattr(reader.config, "is_encoder_decoder", False)
    count = 0 if has_decoder else len(depths.layers)
    for key, used in (("frozen_layers", recipe.frozen_layers > 0), ("layer_decay", recipe.layer_decay < 1)):
        if used and not count:
            raise InputError(f"{key}: '{source}' is not one stack of separate layers; leave it at its default")
    if recipe.frozen_layers > count:
        raise InputError(f"frozen_layers: {recipe.frozen_layers} is more than the {count} that '{source}' has")
    if recipe.lora_rank and has_decoder:
        raise InputError(f"lora_rank: '{source}' has a decoder too, which cannot be adapted; leave it unset")
    if recipe.lora_rank and count and recipe.frozen_layers == count:
        raise InputError(f"lora_rank: frozen_layers leaves no layer of '{source}' to adapt; lower it")


def limit_training(encoders: list[Any], depths: Depths, recipe: EncoderRecipe) -> Limits:
    """Freeze and adapt these copies of one encoder as `recipe` says."""
    limits = Limits()
    for encoder in encoders:
        if recipe.freeze_embeddings or recipe.frozen_layers:
            for name, depth in depths.weights.items():
                if depth <= recipe.frozen_layers:
                    encoder.get_parameter(name).requires_grad_(False)
        if recipe.frozen_layers:
            limits.without_dropout += [module for name, module in encoder.named_children() if name == "embeddings"]
            limits.without_dropout += map(encoder.get_submodule, depths.layers[: recipe.frozen_layers])
        if recipe.lora_rank:
            add_adapters(encoder, recipe.lora_rank)
        limits.rate_factors |= _rate_factors(encoder, depths, recipe.layer_decay)
    return limits


def _rate_factors(encoder: Any, depths: Depths, decay: float) -> dict[nn.Parameter, float]:
    """The top layer has the full rate, as all above it has. An adapter has its layer's."""
    depth_of = {weight: depths.weights[name] for name, weight in encoder.named_parameters() if name in depths.weights}
    for depth, layer in enumerate(depths.layers, 1):
        depth_of |= dict.fromkeys(encoder.get_submodule(layer).parameters(), depth)
    return {weight: decay ** (len(depths.layers) - depth) for weight, depth in depth_of.items()}
