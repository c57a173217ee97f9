import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qa_models.errors import InputError
from qa_models.scoring.evaluation import evaluate
from qa_models.scoring.measures import Graded, model_scores, overlap, scores_at, tuned_threshold
from tests.qa_models.test_reading import CASES

GOLD = CASES / "clean.json"
ANSWERS = {"1": "in 1962", "2": "", "3": "1989", "4": "the basalt.", "5": ""}


@pytest.mark.parametrize("system", ["bert", "bidaf-elmo"])
def test_scores_equal_the_official_scripts(system, shared):
    scores = evaluate(shared / "scoring/dev-v2.0.json", shared / f"scoring/{system}.predictions.json")
    expected = json.loads((shared / f"scoring/{system}.expected.json").read_text())
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_scores_worked_by_hand():
    scores = evaluate(GOLD, ANSWERS, {"1": 0.2, "2": 0.9, "3": 0.6, "4": 0.1, "5": 0.8})
    expected = {"exact": 40, "f1": 160 / 3, "avna": 60, "no_answer_precision": 50, "no_answer_recall": 50}
    expected |= {"best_f1": 220 / 3, "best_f1_thresh": 0.2, "best_exact": 60, "best_exact_thresh": 0.1}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert scores["span_f1"] is None
    assert evaluate(GOLD, ANSWERS | {"2": "Zoë"})["span_f1"] == pytest.approx(700 / 9)
    assert overlap("a b b", ["b", "x"]) == (0, pytest.approx(2 / 3))


def test_missing_and_unknown_ids_are_counted(caplog, monkeypatch):
    with pytest.raises(InputError, match="lacks 4 of the 5 .* 1 of its ids"):
        evaluate(GOLD, {"1": "", "9": ""})
    warnings = []
    monkeypatch.setattr("qa_models.scoring.evaluation.log.warning", warnings.append)
    assert evaluate(GOLD, ANSWERS | {"8": "", "9": ""})["total"] == 5
    assert "2 of its ids" in warnings[0]


rows = st.tuples(st.booleans(), st.sampled_from([0, 0.5, 1]), st.sampled_from([0.1, 0.2, 0.5, 0.7, 1.0]))


@given(st.lists(rows, min_size=1, max_size=30))
def test_tuned_and_threshold_free_scores_match_brute_force(rows):
    has, f1, doubt = (np.array(column) for column in zip(*rows, strict=True))
    graded = Graded(has, np.ones_like(has), (f1 == 1) * 1.0 * has, f1 * 1.0 * has, 1.0 * ~has, doubt)
    scores = model_scores(graded)
    assert scores["best_f1"] == pytest.approx(max(scores_at(graded, t)["f1"] for t in (0, *doubt)))
    assert scores["best_f1"] == pytest.approx(scores_at(graded, tuned_threshold(graded))["f1"])
    if has.any() and not has.all():
        pairs = [
            f * ((d < other) + (d == other) / 2)
            for f, d in zip(f1[has], doubt[has], strict=True)
            for other in doubt[~has]
        ]
        assert scores["f1_auc"] == pytest.approx(100 * np.mean(pairs))
    elif has.all():
        assert scores["f1_auc"] == scores["span_f1"]
