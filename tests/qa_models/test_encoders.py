"""Each architecture does what the recipe says, or is refused before any training."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers

from qa_models.errors import InputError
from qa_models.models import pretrained
from qa_models.prediction.inference import find_candidates
from qa_models.prediction.predictor import load
from qa_models.prediction.saved_model import save_model
from qa_models.training.loop import Trainer, prepare

SIZE = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
BERT_LIKE = SIZE | {"intermediate_size": 24}
SHAPES = {
    "bart": SIZE | {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 24, "decoder_ffn_dim": 24},
    "t5": SIZE | {"d_kv": 8, "d_ff": 24, "decoder_start_token_id": 1},
    "modernbert": BERT_LIKE | {"cls_token_id": 0, "sep_token_id": 2},
    "longformer": BERT_LIKE | {"attention_window": 8, "sep_token_id": 2},
    "albert": BERT_LIKE | {"embedding_size": 8},
    "deberta-v2": BERT_LIKE,
    "mpnet": BERT_LIKE,
    "roberta": BERT_LIKE,
    "bert": BERT_LIKE,
    "gpt2": SIZE,
    "qwen3": BERT_LIKE | {"num_key_value_heads": 2, "head_dim": 8},
    "opt": SIZE | {"ffn_dim": 24, "word_embed_proj_dim": 16},
    "ctrl": SIZE | {"dff": 24},
}


@pytest.fixture
def made(encoders, recipe, tmp_path):
    """Makes a tiny encoder of some architecture, and a recipe for it."""

    def make(kind, config=None, **settings):
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoders["roberta"])
        tokenizer.save_pretrained(tmp_path / kind)
        tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **tokens | SHAPES[kind] | (config or {}))
        transformers.AutoModel.from_config(config).save_pretrained(tmp_path / kind)
        return recipe(encoder="bert", **settings).model_copy(update={"encoder": str(tmp_path / kind)})

    return make


@pytest.mark.parametrize("kind", ["bart", "t5", "modernbert", "longformer", "albert", "deberta-v2", "mpnet"])
def test_dropout_reaches_every_layer(kind, made, splits):
    model = Trainer(made(kind, dropout=0.37), splits).model
    assert pretrained.dropout_rates(model.reader, model.tokenizer, kind) == {0.37}
    trainer = Trainer(made(kind, dropout=0), splits)
    batch = trainer.model.collate(trainer.features, [0, 1, 2])
    assert torch.equal(trainer.model.train()(batch).start, trainer.model(batch).start)


def test_a_dropout_that_cannot_be_reached_is_refused(made, splits, monkeypatch):
    monkeypatch.setattr(pretrained, "_DROPOUT_FIELD", pretrained.re.compile("attention_dropout"))
    with pytest.raises(InputError, match="dropout: cannot be set"):
        prepare(made("bart", dropout=0.3), splits)


@pytest.mark.parametrize(("kind", "config"), [("gpt2", {}), ("qwen3", {}), ("opt", {}), ("bert", {"is_decoder": True})])
def test_a_model_that_reads_only_left_to_right_is_refused(kind, config, made, splits):
    for begin in (prepare, Trainer):
        with pytest.raises(InputError, match="left to right"):
            begin(made(kind, config), splits)


@pytest.mark.parametrize("verifier", ["shared", "split"])
@pytest.mark.parametrize("kind", ["t5", "bart", "longformer", "modernbert"])
def test_a_verifier_trains_and_is_saved(kind, verifier, made, splits, tmp_path):
    trainer, few = Trainer(made(kind, verifier=verifier), splits), splits.dev.sample(6)
    trainer.train(2)
    found = trainer.predict(few)
    assert len({candidate.no_answer_probability for candidate in found}) > 1
    save_model(trainer.model, tmp_path / "model", 0.5, "generated", {})
    assert find_candidates(load(tmp_path / "model").model, few) == found


@pytest.mark.parametrize(("kind", "limit"), [("bert", 34), ("roberta", 32), ("mpnet", 32), ("bart", 34)])
def test_the_longest_window_that_is_accepted_runs(kind, limit, made, splits):
    positions = {"max_position_embeddings": 34}
    with pytest.raises(InputError, match=f"over the {limit} of"):
        prepare(made(kind, positions, max_length=limit + 1), splits)
    trainer = Trainer(made(kind, positions, max_length=limit), splits)
    assert trainer.features.lengths.max() == limit and trainer.predict(splits.dev)


def test_an_architecture_without_a_span_model_is_refused(made, splits):
    with pytest.raises(InputError, match="no question-answering model .* ctrl"):
        prepare(made("ctrl"), splits)


def test_weights_that_are_absent_or_another_models_are_refused(made, splits):
    settings, other = made("bert"), made("t5")
    weights = Path(settings.encoder, "model.safetensors")
    weights.unlink()
    with pytest.raises(InputError, match="no file named model.safetensors"):
        prepare(settings, splits)
    shutil.copy(Path(other.encoder, weights.name), weights)
    with pytest.raises(InputError, match="not those of its architecture"):
        prepare(settings, splits)
