"""A bidirectional LSTM over padded rows, without packing."""

from typing import Any

import torch
from torch import Tensor, nn

from qa_models.kernels.dropout import Dropout


class BiLSTM(nn.Module):
    """Dropout follows every layer. Outputs at padded positions mean nothing."""

    def __init__(self, width: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        widths = [width] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(nn.LSTM(size, hidden) for size in widths)
        self.backwards = nn.ModuleList(nn.LSTM(size, hidden) for size in widths)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:  # [batch, length, width] -> [..., 2 hidden]
        # Padding comes after the text, so it cannot reach a forward LSTM's outputs. Reversing each row
        # within its own length makes the same true of the backward one: that equals a packed LSTM.
        batch, length = mask.shape
        step = torch.arange(length, device=x.device)[:, None]
        mirrored = torch.where(mask.T, mask.sum(1) - 1 - step, step)
        order = (mirrored * batch + torch.arange(batch, device=x.device)).flatten()
        x = x.transpose(0, 1).contiguous()
        for forward, backward in zip(self.forwards, self.backwards, strict=True):
            behind = _Mirror.apply(_run(backward, _Mirror.apply(x, order)), order)
            x = self.dropout(torch.cat([_run(forward, x), behind], -1))
        return x.transpose(0, 1)


def _run(lstm: nn.Module, x: Tensor) -> Tensor:
    """cuDNN gets fp32 (as TF32), since autocast may hand it fp16 when bf16, which has no loss scaling, is meant."""
    if not x.is_cuda:
        return lstm(x)[0]
    with torch.autocast("cuda", enabled=False):
        return lstm(x.float())[0]


class _Mirror(torch.autograd.Function):
    """A reordering that is its own inverse, so its gradient is the same gather and needs no scatter."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, order: Tensor) -> Tensor:
        ctx.order = order
        return x.flatten(0, 1).index_select(0, order).view(x.shape)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return _Mirror.apply(grads[0], ctx.order), None
