"""The base of models on a pretrained encoder: it supplies the tokenizer, the batches and the encoder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from qa_models.data.splits import Splits
from qa_models.errors import InputError
from qa_models.features.batches import Batch, place, round_up, window_layout
from qa_models.features.subwords import Subwords, load_subwords
from qa_models.features.windows import Features
from qa_models.files.hub import from_pretrained
from qa_models.kernels.encoder import accelerate, encode, span_logits
from qa_models.models.base import Output, QAModel
from qa_models.recipes.settings import EncoderRecipe, Recipe

EXTRA_WEIGHTS = "extra.safetensors"  # whatever is not part of the span model


@dataclass
class PairBatch(Batch):
    ids: Tensor  # [batch, length]: the question, then the context, between special tokens
    types: Tensor
    mask: Tensor
    sentences: Tensor  # [batch, length]: the same number for the tokens of one sentence
    longest_question: int  # with its special tokens


class EncoderModel(QAModel):
    """`reader` is a transformers span model. It is saved as one, at the top of the model's folder."""

    Settings: ClassVar[type[Recipe]] = EncoderRecipe
    tokenizer: Subwords

    def __init__(self, recipe: EncoderRecipe, source: str) -> None:
        super().__init__()
        self.recipe, self.tokenizer = recipe, load_subwords(source)
        # Left to itself, transformers would download kernels from the Hub and run them.
        self.reader, report = from_pretrained(
            "AutoModelForQuestionAnswering",
            source,
            dtype=torch.float32,
            use_kernels=False,
            output_loading_info=True,
        )
        self.untrained: list[str] = sorted(report["missing_keys"])
        accelerate(self.reader, recipe.dropout)

    def forward(self, batch: PairBatch) -> Output:
        return Output(*span_logits(self.reader, batch.ids, batch.types, batch.mask))

    def encode(self, ids: Tensor, types: Tensor, mask: Tensor) -> Tensor:
        """[batch, length, width]: the last states of the reader's encoder."""
        return encode(self.reader.base_model, ids, types, mask)

    @classmethod
    def make_tokenizer(cls, recipe: EncoderRecipe, splits: Splits) -> Subwords:
        tokenizer = load_subwords(_source(recipe))
        if recipe.max_length > (limit := position_limit(_source(recipe))):
            raise InputError(f"max_length: {recipe.max_length} is over the {limit} of '{_source(recipe)}'")
        return tokenizer

    @classmethod
    def create(cls, recipe: EncoderRecipe, splits: Splits) -> Self:
        cls.make_tokenizer(recipe, splits)
        return cls(recipe, _source(recipe))

    @classmethod
    def load(cls, recipe: EncoderRecipe, folder: Path) -> Self:
        model = cls(recipe, str(folder))
        extra = load_file(folder / EXTRA_WEIGHTS) if model._extra() else {}
        model.load_state_dict(model.reader.state_dict(prefix="reader.") | extra)
        return model

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        self.reader.save_pretrained(folder)
        if extra := self._extra():
            save_file({name: tensor.cpu().clone() for name, tensor in extra.items()}, folder / EXTRA_WEIGHTS)

    def _extra(self) -> dict[str, Any]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("reader.")}

    def collate(self, features: Features, rows: np.ndarray, multiple: int = 1) -> PairBatch:
        windows, lengths, tokenizer = features.windows[rows], features.lengths[rows], self.tokenizer
        asked, at, size = windows["question_length"], windows["context_at"], windows["context_length"]
        first = len(tokenizer.prefix) + asked + len(tokenizer.middle)
        width = min(round_up(lengths.max(), multiple), self.recipe.max_length)
        ids, sentences = np.full((len(rows), width), tokenizer.pad), np.full((len(rows), width), -1)
        specials = ((0, tokenizer.prefix), (first - len(tokenizer.middle), tokenizer.middle))
        for position, special in (*specials, (first + size, tokenizer.suffix)):
            place(ids, position, np.array(special), 0, len(special))
        place(ids, len(tokenizer.prefix), features.ids, windows["question_at"], asked)
        place(ids, first, features.ids, at, size)
        place(sentences, first, features.sentences, at, size)
        mask = np.arange(width) < lengths[:, None]
        types = tokenizer.context_type * (mask & (np.arange(width) >= first[:, None]))
        return PairBatch(
            **window_layout(windows, first, width),
            ids=torch.from_numpy(ids),
            types=torch.from_numpy(types),
            mask=torch.from_numpy(mask),
            sentences=torch.from_numpy(sentences),
            longest_question=round_up(first.max(), multiple),
        )


def _source(recipe: EncoderRecipe) -> str:
    return getattr(recipe, "span_model", None) or recipe.encoder


def position_limit(source: str) -> int:
    """The most tokens that an encoder reads at once."""
    positions = getattr(from_pretrained("AutoConfig", source), "max_position_embeddings", -1)
    return min(load_subwords(source).pretrained.model_max_length, positions if positions > 0 else 1 << 30)
