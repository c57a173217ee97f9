"""Dropout that does not cost a third of a step on the CPU."""

import math
from collections.abc import Sequence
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
    return _Mask.apply(x, *draw_mask(x.shape, rate))


def draw_mask(shape: Sequence[int], rate: float) -> tuple[Tensor, float]:
    """A byte for each element, 1 where it is kept, and the scale that then preserves the mean."""
    # torch draws a double for each element, one at a time. Sixteen bits each from a faster generator,
    # seeded from torch's, give the same distribution with the rate rounded to 1/65536.
    count = math.prod(shape)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(-(-count // 4))
    cut = min(round(rate * _LEVELS), _LEVELS - 1)
    keep = torch.from_numpy((bits.view(np.uint16)[:count] >= cut).view(np.uint8)).view(tuple(shape))
    return keep, _LEVELS / (_LEVELS - cut)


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
