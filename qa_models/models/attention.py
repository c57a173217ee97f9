"""The two ways in which a context attends to its question."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qa_models.kernels.dropout import Dropout
from qa_models.kernels.linear import Linear
from qa_models.kernels.lstm import BiLSTM


def masked_softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return scores.masked_fill(~mask, -torch.inf).softmax(dim)


class BiDAFAttention(nn.Module):
    """Seo et al. (2017). As in the papers' baseline, question-to-context attention is per word."""

    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.context_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2 * hidden, 1)))
        self.question_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2 * hidden, 1)))
        self.product_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, 1, 2 * hidden)))

    def forward(self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor) -> Tensor:
        c, q = self.dropout(context), self.dropout(question)
        # w·[c; q; c∘q] = c·(w_c + w_p∘q) + w_q·q, which leaves the element-wise work on the short side.
        similarity = c @ (self.context_weight.T + self.product_weight * q).mT + (q @ self.question_weight).mT
        over_question = masked_softmax(similarity, question_mask[:, None], 2)  # [batch, context, question]
        over_context = masked_softmax(similarity, context_mask[:, :, None], 1)
        a = over_question @ question
        b = over_question @ (over_context.mT @ context)  # In this order no context x context matrix arises.
        return torch.cat([context, a, context * a, context * b], -1)


class Coattention(nn.Module):
    """Xiong et al. (2017), with the tanh projection, the sentinels and the fusion BiLSTM."""

    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__()
        self.project = Linear(2 * hidden, 2 * hidden)
        self.context_sentinel = nn.Parameter(torch.zeros(2 * hidden))
        self.question_sentinel = nn.Parameter(torch.zeros(2 * hidden))
        self.fusion = BiLSTM(6 * hidden, hidden, 1, dropout)

    def forward(self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor) -> Tensor:
        # Attention ignores order, so a sentinel may stand first, where padding cannot displace it.
        d, d_mask = _with_sentinel(context, context_mask, self.context_sentinel)
        q, q_mask = _with_sentinel(self.project(question).tanh(), question_mask, self.question_sentinel)
        affinity = d @ q.mT  # [batch, 1 + context, 1 + question]
        summaries = masked_softmax(affinity, d_mask[:, :, None], 1).mT @ d
        coattention = masked_softmax(affinity[:, 1:], q_mask[:, None], 2) @ torch.cat([q, summaries], -1)
        return self.fusion(torch.cat([context, coattention], -1), context_mask)


def _with_sentinel(x: Tensor, mask: Tensor, sentinel: Tensor) -> tuple[Tensor, Tensor]:
    return torch.cat([sentinel.to(x.dtype).expand(len(x), 1, -1), x], 1), F.pad(mask, (1, 0), value=True)
