"""The base of models that read words: it supplies the vocabulary, the batches and the embedding."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from qa_models.data.splits import Splits
from qa_models.features.batches import Batch, place, round_up, window_layout
from qa_models.features.windows import Features
from qa_models.features.words import NO_ANSWER, PAD, Words, build_words
from qa_models.models.base import QAModel
from qa_models.models.embedding import Embedding
from qa_models.recipes.settings import Recipe, WordRecipe


@dataclass
class WordBatch(Batch):
    """Each distinct word and each distinct paragraph of the batch appears once."""

    words: Tensor  # [words]: rows of the vocabulary
    chars: Tensor  # [words, characters]
    paragraphs: Tensor  # [paragraphs, length]: indexes into `words`, after the no-answer token
    paragraph_mask: Tensor
    paragraph_of: Tensor  # [batch]: indexes into `paragraphs`
    questions: Tensor  # [batch, question length]: indexes into `words`
    question_mask: Tensor


class WordModel(QAModel):
    """Subclass this for a model that reads words. It supplies the vocabulary, the batches, saving and loading.

    Declare the model's settings in a nested `Settings(WordRecipe)`, build its layers in `__init__(recipe, words)`,
    and return an `Output` from `forward(batch)`, where `self.embed(batch)` gives the words' vectors.
    """

    Settings: ClassVar[type[Recipe]] = WordRecipe
    tokenizer: Words

    def __init__(self, recipe: WordRecipe, words: Words) -> None:
        super().__init__()
        self.recipe, self.tokenizer = recipe, words
        self.embedding = Embedding(words, recipe)

    def embed(self, batch: WordBatch) -> tuple[Tensor, Tensor]:
        """The paragraphs and the questions, with `hidden_size` numbers for each word."""
        paragraphs, questions = self.embedding(batch.words, batch.chars, batch.paragraphs, batch.questions)
        return paragraphs, questions

    @classmethod
    def make_tokenizer(cls, recipe: WordRecipe, splits: Splits) -> Words:
        return build_words(splits.train, [splits.dev, splits.test], recipe.word_vectors, recipe.max_word_chars)

    @classmethod
    def create(cls, recipe: WordRecipe, splits: Splits) -> Self:
        return cls(recipe, cls.make_tokenizer(recipe, splits))

    @classmethod
    def load(cls, recipe: WordRecipe, folder: Path) -> Self:
        model = cls(recipe, Words(folder, recipe.max_word_chars))
        model.load_state_dict(load_file(folder / "model.safetensors"))
        return model

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        weights = {name: tensor.cpu().clone() for name, tensor in self.state_dict().items()}
        save_file(weights, folder / "model.safetensors")

    def collate(self, features: Features, rows: np.ndarray, multiple: int = 1) -> WordBatch:
        windows = features.windows[rows]
        key = windows["context_at"] * (self.recipe.max_length + 1) + windows["context_length"]
        _, distinct, paragraph_of = np.unique(key, return_index=True, return_inverse=True)

        def texts(at: np.ndarray, length: np.ndarray) -> np.ndarray:
            ids = np.full((len(at), round_up(1 + length.max(), multiple)), PAD, np.int64)
            ids[:, 0] = NO_ANSWER
            place(ids, 1, features.ids, at, length)
            return ids

        distinct = np.resize(distinct, round_up(len(distinct), max(multiple // 2, 1)))
        paragraphs = texts(windows["context_at"][distinct], windows["context_length"][distinct])
        questions = texts(windows["question_at"], windows["question_length"])
        spellings, index = np.unique(np.append(paragraphs, questions), return_inverse=True)
        spellings = np.resize(spellings, round_up(len(spellings), multiple**2))
        arrays = {
            "words": features.tables["words"][spellings],
            "chars": features.tables["chars"][spellings],
            "paragraphs": index[: paragraphs.size].reshape(paragraphs.shape),
            "paragraph_mask": paragraphs != PAD,
            "paragraph_of": paragraph_of,
            "questions": index[paragraphs.size :].reshape(questions.shape),
            "question_mask": questions != PAD,
        }
        return WordBatch(
            **window_layout(windows, np.ones(len(rows), np.int64), paragraphs.shape[1]),
            **{name: torch.from_numpy(array) for name, array in arrays.items()},
        )
