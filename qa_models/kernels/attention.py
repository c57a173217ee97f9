"""Attention, with a way of its own for training on the CPU, where dropout rules out torch's fused kernel."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from qa_models.kernels.dropout import draw_mask

BLOCK = 1 << 19  # attention weights worked on at once, so that they stay in the CPU's cache


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, heads: int, rate: float) -> Tensor:
    """[batch, length, width] each, with dropout of the attention weights at `rate`."""
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    mask = mask[:, None, None]
    if rate and query.is_cpu:
        keep, scale = draw_mask((*query.shape[:3], key.shape[2]), rate)
        padding = torch.zeros_like(mask, dtype=query.dtype).masked_fill_(~mask, -torch.inf).expand(-1, heads, -1, -1)
        by_head = (x.flatten(0, 1) for x in (query * query.shape[-1] ** -0.5, key, value * scale, padding, keep))
        attended = _Attention.apply(*by_head).unflatten(0, (-1, heads))
    else:
        attended = F.scaled_dot_product_attention(query, key, value, mask, rate)
    return attended.transpose(1, 2).flatten(2)


class _Attention(torch.autograd.Function):
    """(keep ∘ softmax(query keyᵀ + padding)) value.

    Kept for the backward pass, the weights would be over half of a training's memory. They are computed again instead.
    """

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, padding: Tensor, keep: Tensor) -> Tensor:
        ctx.save_for_backward(query, key, value, padding, keep)
        blocks = _blocks(query, key, padding, keep)
        return torch.cat([dropped @ value[rows] for rows, _, dropped in blocks])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        (query, key, value, padding, keep), grad = ctx.saved_tensors, grads[0].contiguous()
        to_query, to_key, to_value = (x.new_empty(x.shape) for x in (query, key, value))
        for rows, weights, dropped in _blocks(query, key, padding, keep):
            torch.bmm(dropped.mT, grad[rows], out=to_value[rows])
            # Through the softmax: w ∘ (g − Σ w ∘ g), where g is the gradient of the weights w.
            weighted = (grad[rows] @ value[rows].mT).mul_(dropped)
            to_scores = weighted.addcmul_(weights, weighted.sum(-1, keepdim=True), value=-1)
            torch.bmm(to_scores, key[rows], out=to_query[rows])
            torch.bmm(to_scores.mT, query[rows], out=to_key[rows])
        return to_query, to_key, to_value, None, None


def _blocks(query: Tensor, key: Tensor, padding: Tensor, keep: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """A few heads at a time: which they are, their attention weights, and those after dropout."""
    size = max(1, BLOCK // keep[0].numel())
    for at in range(0, len(query), size):
        rows = slice(at, at + size)
        weights = (query[rows] @ key[rows].mT).add_(padding[rows]).softmax(-1)
        yield rows, weights, keep[rows].to(weights.dtype).mul_(weights)
