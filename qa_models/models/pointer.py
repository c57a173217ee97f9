"""The dynamic pointer decoder of Xiong et al. (2017), with a highway maxout network or an MLP."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qa_models.kernels.linear import Linear
from qa_models.prediction.decoding import NEVER
from qa_models.recipes.settings import RecurrentRecipe


class _Maxout(torch.autograd.Function):
    """[..., pool x units] -> [..., units]. The backward pass needs only which piece won, so the pieces are not kept."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, pool: int) -> Tensor:
        pieces = x.reshape(-1, 1, pool, x.shape[-1] // pool).permute(0, 3, 1, 2)
        best, winners = F.max_pool2d(pieces, (1, pool), return_indices=True)  # This is vectorised across units.
        ctx.winners, ctx.pool = winners.reshape(*x.shape[:-1], 1, -1), pool
        return best.reshape(*x.shape[:-1], -1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        grad = grads[0].unsqueeze(-2)
        pieces = grad.new_zeros(*grad.shape[:-2], ctx.pool, grad.shape[-1])
        return pieces.scatter_(-2, ctx.winners, grad).flatten(-2), None


class Scorer(nn.Module):
    """Scores each word u_t as the start, or the end, given the decoder's state and its last guess."""

    def __init__(self, hidden: int, pool: int | None) -> None:
        super().__init__()
        self.pool, pieces = pool, pool or 1
        self.summary = Linear(5 * hidden, hidden, bias=False)
        # The first layer is linear in [u_t; r], so its u_t part is computed once for all iterations.
        self.first_words = Linear(2 * hidden, pieces * hidden, bias=False)
        self.first_summary = Linear(hidden, pieces * hidden)
        self.second = Linear(hidden, pieces * hidden)
        self.third = Linear(2 * hidden if pool else hidden, pieces)

    def forward(self, words: Tensor, state: Tensor) -> Tensor:
        """`words` is `first_words(u)`; `state` is [h; u_start; u_end]."""
        first = words + self.first_summary(self.summary(state).tanh())[:, None]
        if self.pool is None:
            return self.third(self.second(first.relu()).relu())[..., 0]
        m1 = _Maxout.apply(first, self.pool)
        m2 = _Maxout.apply(self.second(m1), self.pool)
        return self.third(torch.cat([m1, m2], -1)).max(-1).values


class PointerDecoder(nn.Module):
    def __init__(self, recipe: RecurrentRecipe) -> None:
        super().__init__()
        hidden, pool = recipe.hidden_size, recipe.maxout_pool if recipe.decoder == "maxout" else None
        self.iterations = recipe.decoder_iterations
        self.cell = nn.LSTMCell(4 * hidden, hidden)
        self.start_scorer, self.end_scorer = Scorer(hidden, pool), Scorer(hidden, pool)

    def forward(self, u: Tensor, mask: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each iteration: start logits, end logits, and which rows had not yet converged.

        Each row stops on its own and keeps its last logits, so it never depends on its batch.
        """
        rows = torch.arange(len(u), device=u.device)
        start_words, end_words = self.start_scorer.first_words(u), self.end_scorer.first_words(u)
        start = end = torch.zeros_like(rows)
        start_logits = end_logits = u.new_zeros(mask.shape, dtype=torch.float32)
        running = torch.ones_like(rows, dtype=torch.bool)
        state, steps = None, []

        def rescore(scorer: Scorer, words: Tensor, guess: Tensor, logits: Tensor) -> Tensor:
            if u.is_cpu and not running.all():  # On a GPU, finding the rows to skip would stall the queue.
                scores = scorer(words.index_select(0, rows[running]), guess[running])
                logits = logits.index_put((running,), scores.float())
            else:
                logits = torch.where(running[:, None], scorer(words, guess).float(), logits)
            return logits.masked_fill(~mask, NEVER)

        for iteration in range(self.iterations):
            u_start, u_end = u[rows, start], u[rows, end]
            state = self.cell(torch.cat([u_start, u_end], -1), state)
            guess = torch.cat([state[0], u_start, u_end], -1)
            start_logits = rescore(self.start_scorer, start_words, guess, start_logits)
            new_start = start_logits.argmax(-1)
            guess = torch.cat([state[0], u[rows, new_start], u_end], -1)
            end_logits = rescore(self.end_scorer, end_words, guess, end_logits)
            new_end = end_logits.argmax(-1)
            steps.append((start_logits, end_logits, running))
            if iteration:  # The guess that iteration 0 begins from is no estimate.
                running = running & ((new_start != start) | (new_end != end))
            start, end = new_start, new_end
            if u.is_cpu and not running.any():
                break
        return steps
