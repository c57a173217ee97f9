"""The recurrent models in plain PyTorch, written straight from their equations.

This is the tests' oracle and the benchmark's peer: packed LSTMs, a character CNN over every token,
and a pointer decoder that computes each layer in full at every iteration.
"""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from qa_models.models.recurrent import Recurrent


def softmax_where(scores, mask, dim):
    return F.softmax(scores.masked_fill(~mask, -1e30), dim)


class PackedLSTM(nn.Module):
    def __init__(self, width, hidden, layers, dropout):
        super().__init__()
        between = dropout if layers > 1 else 0
        self.lstm = nn.LSTM(width, hidden, layers, batch_first=True, bidirectional=True, dropout=between)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x, mask):
        packed = pack_padded_sequence(x, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        return self.dropout(pad_packed_sequence(self.lstm(packed)[0], True, total_length=x.shape[1])[0])


class PlainRecurrent(nn.Module):
    """Starts from the weights of one of our models."""

    def __init__(self, ours: Recurrent):
        super().__init__()
        self.recipe, self.dropout = ours.recipe, nn.Dropout(ours.recipe.dropout)
        self.fixed = getattr(ours.embedding, "fixed", None)
        self.weights, self.lstms, self.twins = nn.ParameterDict(), nn.ModuleDict(), {}
        for name, module in ours.named_modules():
            if hasattr(module, "forwards"):
                first = module.forwards[0]
                plain = PackedLSTM(first.input_size, first.hidden_size, len(module.forwards), self.recipe.dropout)
                self.lstms[name.replace(".", "/")] = plain
                for direction, suffix in (("forwards", ""), ("backwards", "_reverse")):
                    for layer, lstm in enumerate(getattr(module, direction)):
                        for part, weight in lstm.named_parameters():
                            twin = getattr(plain.lstm, f"{part[:-1]}{layer}{suffix}")
                            twin.data.copy_(weight.data)
                            self.twins[f"{name}.{direction}.{layer}.{part}"] = twin
        for name, weight in ours.named_parameters():
            if name not in self.twins:
                self.twins[name] = self.weights[name.replace(".", "/")] = nn.Parameter(weight.data.clone())

    def linear(self, name, x):
        return F.linear(x, self.twins[f"{name}.weight"], self.twins.get(f"{name}.bias"))

    def embed(self, words, chars):
        x = self.dropout(F.embedding(words, self.twins.get("embedding.learned.weight", self.fixed), 0))
        if self.recipe.char_cnn:
            letters = self.dropout(F.embedding(chars, self.twins["embedding.char_cnn.vectors.weight"], 0))
            weight, bias = (self.twins[f"embedding.char_cnn.convolution.{part}"] for part in ("weight", "bias"))
            filtered = F.relu(F.conv1d(letters.flatten(0, 1).transpose(1, 2), weight, bias))
            x = torch.cat([x, filtered.max(2).values.view(*words.shape, -1)], 2)
        x = self.linear("embedding.project", x)
        for layer in range(2):
            gate = torch.sigmoid(self.linear(f"embedding.highway.{layer}.gate", x))
            x = gate * F.relu(self.linear(f"embedding.highway.{layer}.transform", x)) + (1 - gate) * x
        return x

    def bidaf_attention(self, c, q, c_mask, q_mask):
        w_c, w_q, w_p = (self.twins[f"attention.{name}_weight"] for name in ("context", "question", "product"))
        c_dropped, q_dropped = self.dropout(c), self.dropout(q)
        s = c_dropped @ w_c + (q_dropped @ w_q).mT + (c_dropped * w_p) @ q_dropped.mT
        s1, s2 = softmax_where(s, q_mask[:, None], 2), softmax_where(s, c_mask[:, :, None], 1)
        a, b = s1 @ q, (s1 @ s2.mT) @ c
        return torch.cat([c, a, c * a, c * b], 2)

    def coattention(self, c, q, c_mask, q_mask):
        def append(x, mask, name):
            sentinel = self.twins[f"attention.{name}_sentinel"].expand(len(x), 1, -1)
            return torch.cat([x, sentinel], 1), torch.cat([mask, mask[:, :1]], 1)

        d, d_mask = append(c, c_mask, "context")
        q, q_mask = append(torch.tanh(self.linear("attention.project", q)), q_mask, "question")
        affinity = d @ q.mT
        a_q, a_d = softmax_where(affinity, d_mask[:, :, None], 1), softmax_where(affinity, q_mask[:, None], 2)
        c_d = a_d @ torch.cat([q, a_q.mT @ d], 2)
        return self.lstms["attention/fusion"](torch.cat([d, c_d], 2)[:, :-1], c_mask)

    def score_words(self, name, u, h, u_start, u_end):
        def layer(x):
            return x.view(*x.shape[:2], self.recipe.maxout_pool, -1).max(2).values if maxout else F.relu(x)

        maxout, name = self.recipe.decoder == "maxout", f"decoder.pointer.{name}_scorer"
        r = torch.tanh(self.linear(f"{name}.summary", torch.cat([h, u_start, u_end], 1)))
        w1 = torch.cat([self.twins[f"{name}.first_words.weight"], self.twins[f"{name}.first_summary.weight"]], 1)
        joined = torch.cat([u, r[:, None].expand(-1, u.shape[1], -1)], 2)
        m1 = layer(F.linear(joined, w1, self.twins[f"{name}.first_summary.bias"]))
        m2 = layer(self.linear(f"{name}.second", m1))
        return self.linear(f"{name}.third", torch.cat([m1, m2], 2) if maxout else m2).max(2).values

    def point(self, u, mask):
        """Each iteration's log-probabilities, and how many iterations each row needs to converge."""
        rows = torch.arange(len(u), device=u.device)
        start = end = needed = torch.zeros_like(rows)
        h = cell = u.new_zeros(len(u), self.recipe.hidden_size)
        settled, steps = torch.zeros_like(rows, dtype=torch.bool), []
        weights = [self.twins[f"decoder.pointer.cell.{n}"] for n in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
        while len(steps) < self.recipe.decoder_iterations and not settled.all():
            h, cell = torch.lstm_cell(torch.cat([u[rows, start], u[rows, end]], 1), (h, cell), *weights)
            alpha = self.score_words("start", u, h, u[rows, start], u[rows, end]).masked_fill(~mask, -1e30)
            beta = self.score_words("end", u, h, u[rows, alpha.argmax(1)], u[rows, end]).masked_fill(~mask, -1e30)
            needed = needed + ~settled
            if steps:
                settled = settled | ((alpha.argmax(1) == start) & (beta.argmax(1) == end))
            start, end = alpha.argmax(1), beta.argmax(1)
            steps.append(torch.stack([alpha, beta]).log_softmax(2))
        return torch.stack(steps), needed

    def forward(self, context, question, start, end):
        """Texts are (words, chars, mask). Returns [2, batch, length] log-probabilities, and the loss."""
        c, q = (self.lstms["encoder"](self.embed(words, chars), mask) for words, chars, mask in (context, question))
        mask = context[2]
        g = (self.bidaf_attention if self.recipe.attention == "bidaf" else self.coattention)(c, q, mask, question[2])
        rows = torch.arange(len(g), device=g.device)
        if self.recipe.decoder == "bidaf":
            m = self.lstms["decoder/modelling"](g, mask)
            m2 = self.lstms["decoder/end_modelling"](m, mask)
            modelled = [
                self.linear("decoder.start_from_modelling", m),
                self.linear("decoder.end_from_modelling", m2),
            ]
            logits = (self.linear("decoder.from_attention", g) + torch.cat(modelled, 2)).permute(2, 0, 1)
            steps, needed = logits.masked_fill(~mask, -1e30).log_softmax(2)[None], torch.ones_like(rows)
        else:
            steps, needed = self.point(
                self.lstms["decoder/fusion"](g, mask) if "decoder/fusion" in self.lstms else g, mask
            )
        losses = -(steps[:, 0, rows, start] + steps[:, 1, rows, end])
        counted = torch.arange(len(steps), device=g.device)[:, None] < needed
        return steps[needed - 1, :, rows].transpose(0, 1), ((losses * counted).sum(0) / needed).mean()


def plain_inputs(batch):
    """One of our batches with every token written out, as a plain data loader would give it."""
    context, mask = batch.paragraphs[batch.paragraph_of], batch.paragraph_mask[batch.paragraph_of]
    question = batch.words[batch.questions], batch.chars[batch.questions], batch.question_mask
    return (batch.words[context], batch.chars[context], mask), question, batch.start, batch.end
