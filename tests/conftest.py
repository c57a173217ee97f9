import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.isolation import QUIET

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    import torch

    torch.set_num_threads(1)
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(QUIET, QASEARCH_CACHE=str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("QASEARCH_DATA"):
        pytest.skip("set QASEARCH_DATA to the folder with squad/, scoring/ and curves/")
    return Path(os.environ["QASEARCH_DATA"]).resolve()


@pytest.fixture(scope="session")
def splits():
    from qa_models.data.generated import generate
    from qa_models.data.splits import Splits

    return Splits(generate(96, 0), generate(48, 1), generate(48, 2))


@pytest.fixture(scope="session")
def encoders(tmp_path_factory, splits):
    """Folders of tiny untrained encoders of three families, made here so that no download is needed."""
    import torch
    import transformers
    from tokenizers import pre_tokenizers

    words = sorted(
        {
            w
            for q in splits.train
            for w in (q.context + " " + q.text).lower().replace(".", " ").replace("?", " ").split()
        }
    )
    letters = [*"abcdefghijklmnopqrstuvwxyz0123456789"]
    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        ".",
        "?",
        *letters,
        *(f"##{c}" for c in letters),
        *words,
    ]
    vocabulary = {piece: n for n, piece in enumerate(dict.fromkeys(pieces))}
    byte_pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    byte_level = transformers.RobertaTokenizer(vocab={p: n for n, p in enumerate(byte_pieces)}, merges=[])
    byte_level = byte_level.train_new_from_iterator(
        [q.context + " " + q.text for q in splits.train], 600, show_progress=False
    )
    size = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    made = {
        "bert": (
            transformers.BertTokenizer(vocab=vocabulary),
            transformers.BertConfig(intermediate_size=64, **size),
        ),
        "distilbert": (
            transformers.DistilBertTokenizer(vocab=vocabulary),
            transformers.DistilBertConfig(hidden_dim=64, **size),
        ),
        "roberta": (byte_level, transformers.RobertaConfig(intermediate_size=64, type_vocab_size=1, **size)),
    }
    folders = {}
    for name, (tokenizer, config) in made.items():
        folders[name] = str(tmp_path_factory.mktemp(name))
        config.vocab_size = len(tokenizer)
        torch.manual_seed(0)
        tokenizer.save_pretrained(folders[name])
        transformers.AutoModel.from_config(config).save_pretrained(folders[name])
    return folders


@pytest.fixture(scope="session")
def recipe(encoders):
    """Makes a tiny recipe: a transformer if `encoder` names a family, else a recurrent model."""
    from qa_models.recipes.validation import applicable, make_recipe

    def make(**changes):
        base = {
            "batch_size": 16,
            "epochs": 1,
            "optimizer": "adam",
            "learning_rate": 0.01,
            "precision": "fp32",
        }
        if "encoder" in changes:
            base["model"], changes["encoder"] = "transformer", encoders[changes["encoder"]]
        else:
            base |= {"model": "recurrent", "word_vectors": "none", "word_dim": 8, "hidden_size": 12}
            base |= {"char_dim": 4, "char_channels": 6, "maxout_pool": 3}
        return make_recipe(applicable(base | changes), "test")

    return make
