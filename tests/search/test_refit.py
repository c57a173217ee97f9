"""The winner's recipe, trained again on all the labelled questions."""

import json

import pytest
from typer.testing import CliRunner

import search
from qa_models import load
from qa_models.errors import InputError
from qa_models.training import standalone
from qa_models.training.loop import Trainer
from search.api.refitting import refit
from search.cli.main import app
from search.store.run_folder import RunFolder

WORD_SETTINGS = dict.fromkeys(["word_vectors", "word_dim", "hidden_size", "char_cnn"])


def test_a_refit_sees_every_question_keeps_the_threshold_and_continues(toy, out, tmp_path, monkeypatch):
    done = toy({"max_train_questions": 40}, out).run(trials=1)
    done.space.with_name("toy_model.py").unlink()
    printed = CliRunner().invoke(app, ["refit", str(done.path), "--out", str(tmp_path / "straight")]).stdout
    result = json.loads((tmp_path / "straight/metrics.json").read_text())
    assert result["training_questions"] == sum(RunFolder(done.path).manifest.sizes.values())
    assert f"{result['earlier_test_f1']:.1f} was the earlier model's" in printed and "f1" not in result
    assert "those of an earlier model" in (tmp_path / "straight/model/README.md").read_text("utf-8")
    winner = search.fetch(done.path, tmp_path / "winner")
    assert load(tmp_path / "straight", trust_code=True).threshold == load(winner, trust_code=True).threshold

    monkeypatch.setattr(standalone, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(standalone, "REPORT_SECONDS", 0)
    steps, update = [], Trainer._update

    def interrupted(trainer):
        steps.append(trainer.step)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return update(trainer)

    monkeypatch.setattr(Trainer, "_update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        refit(done.path, tmp_path / "stopped")
    assert refit(done.path, tmp_path / "stopped") == result and steps[:4] == [0, 1, 2, 2]
    answers = [
        search.predict(tmp_path / name, question="Who?", context="Alana sang.", trust_code=True)
        for name in ("straight", "stopped")
    ]
    assert answers[0] == answers[1]
    with pytest.raises(InputError, match="never overwritten"):
        refit(done.path, tmp_path / "stopped")


def test_a_verifiers_span_model_is_refitted_too(toy, encoders, tmp_path):
    space = {"model": "transformer", "encoder": encoders["bert"], "verifier": "shared", "start": "span_model"}
    result = refit(toy(WORD_SETTINGS | space | {"epochs": 0.2}).run(trials=1).path, tmp_path)
    first = json.loads((tmp_path / "span-model/metrics.json").read_text())
    assert first["training_questions"] == result["training_questions"] and load(tmp_path).model.verdict


def test_an_untrained_winner_needs_no_refit(toy, recipe, splits, tmp_path):
    standalone.train(recipe(encoder="bert", epochs=0.2), splits, tmp_path / "start", "generated")
    untrained = dict.fromkeys(["batch_size", "optimizer", "learning_rate"]) | {"epochs": 0}
    done = toy(WORD_SETTINGS | untrained | {"model": "transformer", "encoder": str(tmp_path / "start/model")}).run()
    assert refit(done.path, tmp_path / "model") is None and not (tmp_path / "model").exists()
