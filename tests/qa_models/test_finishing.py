"""What a finished training says of itself: its scores, its start, and what it has seen."""

import json
import shutil

import pytest
from huggingface_hub import metadata_load

import search
from qa_models.data import provenance
from qa_models.data.provenance import trained_on
from qa_models.data.questions import Question, Questions
from qa_models.files.yaml_text import dump_yaml
from qa_models.scoring.measures import scores_at
from qa_models.scoring.metrics import F1
from qa_models.training import standalone
from qa_models.training.loop import Trainer
from tests.mock_hub import MockHub


@pytest.fixture
def train(recipe, splits, tmp_path):
    for name, part in splits.named().items():
        part.write_squad(tmp_path / f"{name}.json")
    (tmp_path / "recipe.yaml").write_text(dump_yaml(recipe().settings()))
    files = {name: tmp_path / f"{name}.json" for name in splits.named()}
    return lambda out, **options: search.train(tmp_path / "recipe.yaml", tmp_path / out, **files, **options)


def test_the_scores_are_those_of_the_saved_model(train, tmp_path):
    scores = train("run")
    assert scores == json.loads((tmp_path / "run/metrics.json").read_text())
    for split, prefix, threshold in (("dev", "", None), ("test", "test_", None), ("dev", "untuned_", 0.5)):
        file = tmp_path / f"{split}.json"
        found = search.evaluate(file, search.predict(tmp_path / "run", file, threshold=threshold))
        assert [scores[f"{prefix}{name}"] for name in ("f1", "exact")] == pytest.approx([found["f1"], found["exact"]])
    assert f"| test | {scores['test_total']} | {scores['test_exact']:.1f} |" in (
        tmp_path / "run/model/README.md"
    ).read_text("utf-8")


def test_the_threshold_is_tuned_for_the_metric(train, tmp_path):
    (tmp_path / "worth.py").write_text("def talkative(answer):\n    return float(bool(answer.text))\n")
    talkative = train("talkative", metric=f"{tmp_path}/worth.py:talkative")
    silent = train("silent", metric=lambda answer: float(not answer.text))
    assert (talkative["threshold"], silent["threshold"]) == (1, 0)
    assert talkative["metric"] == silent["metric"] == silent["test_metric"] == 100


def test_an_unfinished_training_from_before_a_setting_existed_continues(recipe, splits, tmp_path):
    identity = recipe().settings() | {f"{name} data": part.fingerprint for name, part in splits.named().items()}
    del identity["empty_windows"]
    (tmp_path / "unfinished.json").write_text(json.dumps(identity))
    trainer = Trainer(recipe(), splits)
    trainer.train(trainer.total_steps)
    expected = scores_at(F1.credit(splits.dev, trainer.predict(splits.dev)).graded, 0.5)["f1"]
    assert standalone.train(recipe(), splits, tmp_path, "generated")["untuned_f1"] == expected


@pytest.mark.parametrize("card, licence", [("---\nlicense: cc-by-4.0\n---\n", "cc-by-4.0"), ("---\n[\n---\n", None)])
def test_the_card_credits_the_start_through_later_trainings(
    card, licence, encoders, recipe, splits, tmp_path, monkeypatch
):
    folder = shutil.copytree(encoders["bert"], tmp_path / "tiny")
    (folder / "README.md").write_text(card)
    with MockHub({"acme/tiny": folder}) as hub:
        hub.use(monkeypatch, tmp_path / "cache")
        for start, out in (("acme/tiny", "first"), (str(tmp_path / "first/model"), "second")):
            settings = recipe(encoder="bert", epochs=0.2).model_copy(update={"encoder": start})
            standalone.train(settings, splits, tmp_path / out, "generated")
            front = metadata_load(tmp_path / out / "model/README.md")
            assert (front["base_model"], front.get("license")) == ("acme/tiny", licence)


@pytest.mark.parametrize("marks", [512, 8])
def test_a_saved_model_knows_its_training_passages(marks, recipe, splits, tmp_path, monkeypatch):
    monkeypatch.setattr(provenance, "MARKS", marks)
    standalone.train(recipe(encoder="bert", epochs=0.2), splits, tmp_path, "facts.csv")
    retyped = Questions([question._replace(context=question.context.upper() + " ") for question in splits.train])
    assert trained_on(str(tmp_path / "model"), retyped) == "the training questions of facts.csv"
    assert trained_on(str(tmp_path / "model"), splits.test) is None


def test_squads_training_articles_are_told_from_its_dev_articles(tmp_path):
    def asked(*titles, key="56be85543aeaaa14008c9063"):
        return Questions([Question(key, "Who?", "Someone.", (), title) for title in titles])

    tuned = "acme/tiny-squad2"
    assert trained_on(tuned, asked("Beyoncé")) == "SQuAD's training articles"
    assert "about 50%" in trained_on(tuned, asked("Beyoncé", "Normans"))
    assert not any(trained_on(tuned, other) for other in (asked("Normans"), asked(""), asked("Beyoncé", key="7")))
    assert not any(trained_on(name, asked("Beyoncé")) for name in ("acme/tiny", "acme/squadron", str(tmp_path)))
    (tmp_path / "README.md").write_text("---\ndatasets: [rajpurkar/squad_v2]\n---\n")
    assert trained_on(str(tmp_path), asked("Beyoncé"))
