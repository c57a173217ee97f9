"""The base of models on a pretrained encoder: it supplies the tokenizer, the batches and the encoder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from qa_models.data.splits import Splits
from qa_models.errors import InputError
from qa_models.features.batches import Batch, place, round_up, window_layout
from qa_models.features.subwords import Subwords, load_subwords
from qa_models.features.windows import Features
from qa_models.kernels.encoder import encode, span_logits
from qa_models.models.base import Output, QAModel
from qa_models.models.depths import Depths, find_depths
from qa_models.models.freezing import Limits, check_limits, limit_training
from qa_models.models.lora import merged
from qa_models.models.pretrained import check_reader, check_script, encoder_of, load_reader, sample_ids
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
    """Subclass this for a model on a pretrained encoder. It supplies the tokenizer, the batches, saving and loading.

    Declare the model's settings in a nested `Settings(EncoderRecipe)`, add layers in `__init__(recipe, source)`, and
    return an `Output` from `forward(batch)`, where `self.encode(batch.ids, batch.types, batch.mask)` gives the
    encoder's states. `reader` is a transformers span model, and is saved as one at the top of the model's folder.
    """

    Settings: ClassVar[type[Recipe]] = EncoderRecipe
    tokenizer: Subwords

    def __init__(self, recipe: EncoderRecipe, source: str) -> None:
        super().__init__()
        self.recipe, self.tokenizer = recipe, load_subwords(source)
        self.reader, self.untrained = load_reader(source, recipe.dropout)
        self._limits = Limits()

    def forward(self, batch: PairBatch) -> Output:
        return Output(*span_logits(self.reader, batch.ids, batch.types, batch.mask))

    def encode(self, ids: Tensor, types: Tensor, mask: Tensor) -> Tensor:
        """[batch, length, width]: the last states of the reader's encoder."""
        return encode(encoder_of(self.reader), ids, types, mask)

    def encoders(self) -> list[nn.Module]:
        """The reader's encoder and any copies of it: all that `frozen_layers` and its like apply to."""
        return [encoder_of(self.reader)]

    def train(self, mode: bool = True) -> Self:
        """Frozen layers never drop anything out, so that their outputs are the same each time."""
        super().train(mode)
        for module in self._limits.without_dropout:
            module.eval()
        return self

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return self._limits.rate_factors

    @classmethod
    def make_tokenizer(cls, recipe: EncoderRecipe, splits: Splits) -> Subwords:
        return load_subwords(source_of(recipe))

    @classmethod
    def check(cls, recipe: EncoderRecipe, splits: Splits) -> None:
        source = source_of(recipe)
        check_script(load_subwords(source), splits.train, source)
        reader, lacking = load_reader(source, recipe.dropout)
        check_reader(reader, lacking, load_subwords(source), recipe, source)
        if recipe.limits_training:
            _checked_depths(reader, recipe)

    @classmethod
    def create(cls, recipe: EncoderRecipe, splits: Splits) -> Self:
        model = cls(recipe, source_of(recipe))
        check_reader(model.reader, model.untrained, model.tokenizer, recipe, source_of(recipe))
        own_weights = [name for name, _ in model.named_parameters() if not name.startswith("reader.")]
        if own_weights and not recipe.trains:
            raise InputError(f"epochs: 0 would leave {own_weights[0]} untrained")
        if recipe.limits_training:
            model._limits = limit_training(model.encoders(), _checked_depths(model.reader, recipe), recipe)
        return model

    @classmethod
    def load(cls, recipe: EncoderRecipe, folder: Path) -> Self:
        model = cls(recipe, str(folder))
        if model.untrained:
            raise InputError(f"its weights lack {model.untrained[0]}")
        extra = load_file(folder / EXTRA_WEIGHTS) if model._extra() else {}
        model.load_state_dict(model.reader.state_dict(prefix="reader.") | extra)
        return model

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        with merged(self):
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
        types = np.where(mask & (np.arange(width) >= first[:, None]), tokenizer.context_type, 0)
        return PairBatch(
            **window_layout(windows, first, width),
            ids=torch.from_numpy(ids),
            types=torch.from_numpy(types),
            mask=torch.from_numpy(mask),
            sentences=torch.from_numpy(sentences),
            longest_question=round_up(first.max(), multiple),
        )


def _checked_depths(reader: Any, recipe: EncoderRecipe) -> Depths:
    source = source_of(recipe)
    depths = find_depths(encoder_of(reader), sample_ids(load_subwords(source)))
    check_limits(reader, depths, recipe, source)
    return depths


def source_of(recipe: EncoderRecipe) -> str:
    """The checkpoint that a training starts from."""
    return getattr(recipe, "span_model", None) or recipe.encoder
