"""Word vectors and the character CNN, through a highway network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qa_models.features.words import FIRST, PAD, Words
from qa_models.kernels.dropout import Dropout
from qa_models.kernels.linear import Linear, linear
from qa_models.recipes.settings import WordRecipe


class CharCNN(nn.Module):
    """Every word is read at the same width, so its vector does not depend on its batch."""

    def __init__(self, characters: int, recipe: WordRecipe) -> None:
        super().__init__()
        self.vectors = nn.Embedding(characters, recipe.char_dim, padding_idx=PAD)
        self.dropout = Dropout(recipe.dropout)
        self.convolution = nn.Conv1d(recipe.char_dim, recipe.char_channels, recipe.char_kernel_size)

    def forward(self, chars: Tensor) -> Tensor:  # [words, characters] -> [words, channels]
        x = self.dropout(self.vectors(chars))
        # As a one-row image with channels last, which is how x lies in memory, nothing is transposed.
        image = x[:, None].permute(0, 3, 1, 2)
        filtered = F.conv2d(image, self.convolution.weight[:, :, None], self.convolution.bias)
        return F.max_pool2d(filtered, filtered.shape[2:]).flatten(1).relu()


class Highway(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = Linear(width, width)
        self.transform = Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.sigmoid(self.gate(x)) * (self.transform(x).relu() - x)


class Embedding(nn.Module):
    fixed: Tensor

    def __init__(self, words: Words, recipe: WordRecipe) -> None:
        super().__init__()
        self.learned = None
        if words.vectors is None:
            width = recipe.word_dim
            self.learned = nn.Embedding(FIRST + len(words.words), width, padding_idx=PAD)
        else:
            width = words.vectors.shape[1]
            self.register_buffer("fixed", torch.from_numpy(words.vectors), persistent=False)
        self.char_cnn = CharCNN(FIRST + len(words.chars), recipe) if recipe.char_cnn else None
        self.dropout = Dropout(recipe.dropout)
        if recipe.char_cnn:
            width += recipe.char_channels
        self.project = Linear(width, recipe.hidden_size, bias=False)
        self.highway = nn.Sequential(Highway(recipe.hidden_size), Highway(recipe.hidden_size))

    def forward(self, words: Tensor, chars: Tensor, *texts: Tensor) -> list[Tensor]:
        """Each of `texts` holds indexes into the distinct `words` and their `chars`."""
        vectors = self.learned(words) if self.learned else F.embedding(words, self.fixed)
        from_vector, from_chars = self.project.weight.tensor_split([vectors.shape[1]], 1)
        # A word's spelling is the same wherever it stands, so the CNN reads each word once.
        spelled = linear(self.char_cnn(chars), from_chars) if self.char_cnn else None
        embedded = []
        for text in texts:
            x = linear(self.dropout(F.embedding(text, vectors)), from_vector)
            embedded.append(self.highway(x if spelled is None else x + F.embedding(text, spelled)))
        return embedded
