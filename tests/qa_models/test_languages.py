"""Scores in other languages, and in every format that `predict` writes."""

import csv
import json
import random
import string
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import search
from qa_models.data.questions import Answer, Question, Questions
from qa_models.data.reading import read_data
from qa_models.prediction.predictor import Prediction
from qa_models.prediction.writing import write_predictions
from qa_models.scoring.evaluation import grade_predictions
from qa_models.scoring.measures import grade
from qa_models.scoring.rules import OFFICIAL, rules_for, scoring_rule
from tests.qa_models.test_reading import CASES

MODEL = Path(__file__).parents[1] / "formats/v1/dcn"


def test_unspaced_scripts_are_scored_and_counted_by_character():
    gold = CASES / "other/unspaced-gold.csv"
    questions = read_data(gold).questions
    graded = grade_predictions(questions, CASES / "other/unspaced-predictions.json")
    assert graded.f1 == pytest.approx([10 / 11, 1, 10 / 11, 34 / 37]) and graded.exact.tolist() == [0, 1, 0, 0]
    assert "by character" in scoring_rule(questions)
    found = search.check(gold)
    assert (found["length_unit"], found["answer_words"]["median"]) == ("characters", 5)


@pytest.mark.parametrize(
    ("question", "context", "gold", "predicted", "f1"),
    [
        ("어디?", "배는 부산에서 만들었다.", "부산", "부산에서", 2 / 3),
        ("Where was it built?", "这艘渡轮在青岛建成。", "青岛", "在青岛", 0.8),
        ("Wer spielt Doctor Who?", "Er heißt „Tom“.", "Tom", "„Tom“", 1),
        ("कहाँ?", "यह दिल्ली।", "दिल्ली", "दिल्ली।", 1),
        ("Who wrote it?", "It is by the poet “Tom”.", "Tom", "“Tom”", 0),  # as in the official script
    ],
)
def test_a_question_earns_the_same_whatever_it_is_scored_with(question, context, gold, predicted, f1):
    own = Question("own", question, context, (Answer(gold, context.index(gold)),))
    for others in ([], list(read_data(CASES / "clean.json").questions)):
        count = 1 + len(others)
        assert grade(Questions([own, *others]), [predicted] * count, [0] * count).f1[0] == pytest.approx(f1)


def test_all_of_squad_gets_the_official_rule(shared):
    for name in ("squad/train.json", "scoring/dev-v2.0.json"):
        assert set(rules_for(read_data(shared / name).questions)) == {OFFICIAL}


def test_chinese_f1_is_that_of_mlqas_definition(shared):
    def tokens(text):
        kept = (c for c in text.lower() if c not in string.punctuation and unicodedata.category(c)[0] != "P")
        return Counter("".join(f" {c} " if "\u4e00" <= c <= "\u9fa5" else c for c in kept).split())

    questions, rng = read_data(shared / "languages/xquad.zh.json").questions, random.Random(0)
    predicted, expected = [], []
    for question in questions:
        text, start = question.answers[0]
        predicted.append(question.context[max(start + rng.randint(-4, 2), 0) : start + len(text) + rng.randint(-1, 4)])
        ours, theirs = tokens(predicted[-1]), tokens(text)
        expected.append(2 * (ours & theirs).total() / (ours.total() + theirs.total()))
    assert grade(questions, predicted, [0] * len(questions)).f1.mean() == pytest.approx(np.mean(expected), abs=0.001)


@pytest.mark.parametrize("name", ["p.json", "p.jsonl", "p.csv", "p.tsv"])
def test_evaluate_reads_what_predict_writes(name, tmp_path):
    answers = {"-1": "=2", "'+3": 'a "b",\nc', "007": ""}
    gold = [{"id": key, "context": f"So {text}", "question": "What?", "answer": text} for key, text in answers.items()]
    predictions = [
        Prediction(key, text, 0, 1, 0.5, 0.1 if text else 0.9, text or "So") for key, text in answers.items()
    ]
    write_predictions(predictions, tmp_path / name, read_data(gold, labels=False).columns)
    scores = search.evaluate(gold, tmp_path / name)
    assert scores["exact"] == 100 and scores.items() <= search.evaluate(gold, predictions).items()
    assert ("best_f1" in scores) == (name != "p.json")


def test_rows_keep_the_inputs_order_and_columns(tmp_path):
    frame = pd.DataFrame({"text": ["Ada b", "Cy d", "Ada b"], "ask": "Who?", "score": [1, None, 3], "note": "=1+1"})
    for name in ("p.csv", "p.jsonl"):
        search.predict(MODEL, frame, columns="question=ask", out=tmp_path / name)
    rows = [json.loads(line) for line in (tmp_path / "p.jsonl").read_text().splitlines()]
    kept = [(row["input_text"], row["ask"], row["input_score"]) for row in rows]
    assert kept == [("Ada b", "Who?", 1), ("Cy d", "Who?", None), ("Ada b", "Who?", 3)]
    cells = list(csv.DictReader((tmp_path / "p.csv").read_text("utf-8-sig").splitlines()))
    assert list(cells[0]) == list(rows[0]) and cells[0]["note"] == "'=1+1"
    gold = frame.assign(answer=["Ada", "Cy", "b"])
    assert search.evaluate(gold, tmp_path / "p.csv", columns="question=ask")["total"] == 2


def test_predict_passes_on_the_answer_limit():
    data = MODEL.parent / "run/data/test.json"
    longest = [
        max(len(p.best_span.split()) for p in search.predict(MODEL, data, max_answer_tokens=limit)) for limit in (1, 30)
    ]
    assert longest[0] == 1 < longest[1]
