"""Dropout that does not cost a third of a step on the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LEVELS = 1 << 16


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if not training or rate == 0:
        return x
    if not x.is_cpu:
        return F.dropout(x, rate)
    # torch draws a double for each element, one at a time. Sixteen bits each from a faster generator,
    # seeded from torch's, give the same distribution with the rate rounded to 1/65536.
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(-(-x.numel() // 4))
    cut = min(round(rate * _LEVELS), _LEVELS - 1)
    keep = torch.from_numpy((bits.view(np.uint16)[: x.numel()] >= cut).view(np.uint8)).view(x.shape)
    return _Mask.apply(x, keep, _LEVELS / (_LEVELS - cut))


class _Mask(torch.autograd.Function):
    """Keeps one byte an element for the backward pass, where a plain product would keep four."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.mask = keep, scale
        return keep.to(x.dtype).mul_(x).mul_(scale)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        keep, scale = ctx.mask
        return keep.to(grads[0].dtype).mul_(grads[0]).mul_(scale), None, None


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
