"""Frozen parts, layer-wise rates, LoRA, training nothing, and the windows of an epoch."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from qa_models.errors import DamagedFile, InputError
from qa_models.features.epochs import Epochs
from qa_models.prediction.predictor import load
from qa_models.prediction.saved_model import save_model
from qa_models.recipes.validation import make_recipe
from qa_models.training import standalone
from qa_models.training.checkpoint import Checkpoint
from qa_models.training.loop import Trainer, prepare
from tests.qa_models.test_encoders import made  # noqa: F401

THREE_LAYERS = {"num_hidden_layers": 3}


@pytest.fixture
def deep(made):  # noqa: F811
    return lambda kind="bert", **changes: made(kind, THREE_LAYERS, **changes)


def changes_after(trainer, steps):
    before = {name: weight.detach().clone() for name, weight in trainer.model.named_parameters()}
    trainer.train(steps)
    return {name: float((w.detach() - before[name]).abs().max()) for name, w in trainer.model.named_parameters()}


@pytest.mark.parametrize("kind", ["bert", "modernbert", "deberta-v2", "mpnet", "longformer"])
def test_only_what_is_above_the_frozen_layers_trains(kind, deep, splits):
    trainer = Trainer(deep(kind, frozen_layers=2), splits)
    moved = [name for name, change in changes_after(trainer, 2).items() if change]
    assert any(".2." in name for name in moved) and any("qa_outputs" in n or "classifier" in n for n in moved)
    assert not [name for name in moved if ".0." in name or ".1." in name or "embeddings" in name or "relative" in name]


@pytest.mark.parametrize("kind", ["albert", "bart", "t5"])
def test_an_encoder_without_one_stack_freezes_only_its_embeddings(kind, deep, splits):
    for key, value in (("frozen_layers", 1), ("layer_decay", 0.5)):
        with pytest.raises(InputError, match=f"{key}: .* not one stack"):
            prepare(deep(kind, **{key: value}), splits)
    trainer = Trainer(deep(kind, freeze_embeddings=True), splits)
    assert trainer.train(1) and not trainer.model.reader.get_input_embeddings().weight.requires_grad


def test_too_many_frozen_layers_are_refused_before_training(deep, splits):
    with pytest.raises(InputError, match="4 is more than the 3"):
        prepare(deep(frozen_layers=4), splits)
    with pytest.raises(InputError, match="no layer"):
        prepare(deep(frozen_layers=3, lora_rank=2), splits)
    with pytest.raises(InputError, match="has a decoder"):
        prepare(deep("t5", lora_rank=2), splits)


def test_frozen_layers_drop_nothing_out(deep, splits):
    trainer = Trainer(deep(frozen_layers=3, dropout=0.5), splits)
    batch = trainer.model.train().collate(trainer.features, np.arange(4))
    assert torch.equal(trainer.model(batch).start, trainer.model(batch).start)


def test_each_layer_learns_at_its_share_of_the_rate(deep, splits):
    """Adam's first step is as long as the rate."""
    moved = changes_after(Trainer(deep(layer_decay=0.5, warmup=0, weight_decay=0), splits), 1)
    parts = ["embeddings.word_embeddings", *(f"encoder.layer.{n}.output.dense" for n in range(3))]
    found = [moved[f"reader.bert.{part}.weight"] for part in parts] + [moved["reader.qa_outputs.weight"]]
    assert found == pytest.approx([0.00125, 0.0025, 0.005, 0.01, 0.01], rel=0.01)


@pytest.mark.parametrize(
    "kind, changes",
    [
        ("bert", {"frozen_layers": 2, "verifier": "shared", "weight_average": 0.9}),
        ("roberta", {"lora_rank": 2, "frozen_layers": 1, "layer_decay": 0.8, "verifier": "split"}),
        ("modernbert", {"lora_rank": 2}),
        ("albert", {"lora_rank": 2, "precision": "bf16"}),
    ],
)
def test_a_small_checkpoint_continues_exactly_and_the_saved_model_is_ordinary(kind, changes, deep, splits, tmp_path):
    recipe = deep(kind, **changes)
    straight, first, second = (Trainer(recipe, splits) for _ in range(3))
    straight.train(4)
    first.train(2)
    save_model(first.model, tmp_path / "early", 0.5, "generated", {})
    first.save_checkpoint(tmp_path / "checkpoint")
    trained = {name for name, weight in first.model.named_parameters() if weight.requires_grad}
    assert Checkpoint.read(tmp_path / "checkpoint").weights.keys() == trained
    second.load_checkpoint(tmp_path / "checkpoint")
    second.train(4)
    torch.testing.assert_close(second.model.state_dict(), straight.model.state_dict(), atol=0, rtol=0)

    with second.average.applied():
        save_model(second.model, tmp_path / "model", 0.5, "generated", {})
    _, report = transformers.AutoModelForQuestionAnswering.from_pretrained(tmp_path / "model", output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    expected = [(c.score, c.no_answer_probability) for c in second.predict(splits.dev)]
    found = [(p.score, p.no_answer_probability) for p in load(tmp_path / "model").predict(splits.dev)]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_a_checkpoint_is_refused_if_the_frozen_weights_have_changed(deep, splits, tmp_path):
    recipe = deep(frozen_layers=1)
    Trainer(recipe, splits).save_checkpoint(tmp_path / "checkpoint")
    transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(recipe.encoder)).save_pretrained(
        recipe.encoder
    )
    with pytest.raises(DamagedFile, match="frozen weights"):
        Trainer(recipe, splits).load_checkpoint(tmp_path / "checkpoint")


def test_lora_has_a_higher_default_rate():
    rates = [make_recipe({"model": "transformer"} | more, "test").peak_rate for more in ({}, {"lora_rank": 8})]
    assert rates == [3e-5, 3e-4]


def test_training_nothing_saves_the_checkpoint_with_a_tuned_threshold(recipe, splits, tmp_path):
    first = standalone.train(recipe(encoder="bert"), splits, tmp_path / "first", "generated")
    given = {"model": "transformer", "encoder": str(tmp_path / "first/model"), "epochs": 0, "learning_rate": 1}
    untouched = make_recipe(given, "test")
    assert "learning_rate" not in untouched.settings()
    assert standalone.train(untouched, splits, tmp_path / "second", "generated") == pytest.approx(first)
    weights = [json.loads((tmp_path / name / "model/qasearch.json").read_text()) for name in ("first", "second")]
    assert weights[0]["digests"] == weights[1]["digests"]

    trainer = Trainer(untouched, splits)
    assert not hasattr(trainer, "features") and not hasattr(trainer, "optimizer")
    assert trainer.train(trainer.step_at(1 / 9)) == {} and trainer.questions_seen == 0
    trainer.save_checkpoint(tmp_path / "checkpoint")
    again = Trainer(untouched, splits)
    again.load_checkpoint(tmp_path / "checkpoint")
    assert again.step == again.total_steps
    shutil.rmtree(tmp_path / "first")
    assert load(tmp_path / "second").threshold == pytest.approx(first["threshold"])


def test_training_nothing_is_refused_where_something_is_untrained(recipe, splits):
    with pytest.raises(InputError, match="already fine-tuned .* lacks qa_outputs"):
        prepare(recipe(encoder="bert", epochs=0), splits)
    with pytest.raises(InputError, match="verifier untrained"):
        recipe(encoder="bert", epochs=0, verifier="shared")
    with pytest.raises(InputError, match="starts from nothing"):
        recipe(epochs=0)


@pytest.fixture(scope="module")
def windowed(recipe, splits):
    return Trainer(recipe(encoder="bert", max_length=24), splits)


@settings(max_examples=25)
@given(share=st.floats(0, 1), epoch=st.integers(0, 50))
def test_an_epoch_keeps_every_answer_and_every_question(share, epoch, windowed):
    windows, recipe = windowed.features.windows, windowed.recipe.model_copy(update={"empty_windows": share})
    epochs = Epochs(windowed.features, recipe)
    rows, holding = np.concatenate(epochs.batches(epoch)), set(np.flatnonzero(windows["start"] >= 0))
    assert holding <= set(rows) and set(windows["question"][rows]) == set(windows["question"])
    needed = len(holding) + len(set(windows["question"][~windows["answerable"]]))
    assert len(rows) == len(set(rows)) == epochs.size == needed + round(share * (len(windows) - needed))


def test_empty_windows_are_drawn_anew_and_shorten_the_schedule(recipe, splits, windowed):
    trainer = Trainer(recipe(encoder="bert", max_length=24, empty_windows=0.1, epochs=2), splits)
    assert set(trainer.epochs.rows(0)) != set(trainer.epochs.rows(1))
    assert trainer.steps_per_epoch < 0.7 * windowed.steps_per_epoch
    trainer.train(trainer.total_steps)
    assert trainer.questions_seen == 2 * len(splits.train)
