"""Making a transformers encoder quicker, without changing what it computes or how it is saved."""

import inspect
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from qa_models.models.dropout import Dropout
from qa_models.models.dropout import dropout as drop

ATTENTION = "qasearch"
# Encoders whose attention is the plain kind: every token sees every other, with no added bias.
PLAIN_ATTENTION = {"bert", "distilbert", "roberta", "xlm-roberta", "electra"}


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    dropout: float = 0,
    **options: Any,
) -> tuple[Tensor, None]:
    """torch's fused kernel, except with dropout on the CPU, where it falls back to a slow one."""
    if not (dropout and query.is_cpu):
        return sdpa_attention_forward(module, query, key, value, mask, dropout=dropout, **options)
    scores = (query * (options.get("scaling") or query.shape[-1] ** -0.5)) @ key.mT
    scores += torch.zeros_like(mask, dtype=scores.dtype).masked_fill_(~mask, -torch.inf)
    return (drop(scores.softmax(-1), dropout, True) @ value).transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, sdpa_mask)


def accelerate(model: Any, dropout: float | None) -> None:
    """Swap in the quicker dropout and attention, at the rate `dropout` if one is given."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Dropout:
                setattr(module, name, Dropout(child.p if dropout is None else dropout))
    if model.config.model_type in PLAIN_ATTENTION:
        model.set_attn_implementation(ATTENTION)


def encoder_inputs(model: Any, ids: Tensor, types: Tensor, mask: Tensor) -> dict[str, Tensor]:
    # Given a ready mask, transformers does not read it back from the device to see if it is all true.
    ready = model.config._attn_implementation == ATTENTION
    inputs = {"input_ids": ids, "attention_mask": mask[:, None, None] if ready else mask.long()}
    if _takes_types(model.__class__) and getattr(model.config, "type_vocab_size", 2) > 1:
        inputs["token_type_ids"] = types
    return inputs


@cache
def _takes_types(model_class: Any) -> bool:
    return "token_type_ids" in inspect.signature(model_class.forward).parameters
