"""Errors, by their kind and by the kind of question."""

import pytest

from qa_models.data.questions import Answer, Question, Questions
from qa_models.scoring.measures import Candidate
from search.results.error_analysis import analyse
from search.results.question_kinds import question_kinds


@pytest.mark.parametrize(
    "texts",
    [
        ["In what year was it built?", "How many came?", "What did the man who left say?", "Name it."],
        ["Wann wurde es gebaut?", "Wie viele kamen?", "Was sagte er?", "Nenne es."],
        ["¿En qué año se hizo?", "¿Cuántos vinieron?", "¿Qué dijo?", "Nómbralo."],
        ["它是什么时候建的？", "来了多少人？", "他说了什么？", "说出名字。"],
    ],
)
def test_kinds_of_question(texts):
    assert question_kinds(texts) == ["When", "How many", "What or which", "Other"]


def test_an_unknown_language_has_no_kinds():
    assert question_kinds(["Kuka sen rakensi?", "Milloin?", "Mikä on The Who?"]) is None


def test_only_errors_are_listed_and_lengths_count_unspaced_words():
    context, gold = "他住在北京大学", (Answer("北京大学", 3),)
    questions = Questions([Question(str(n), "他住在哪里？", context, gold if n < 2 else ()) for n in range(3)])
    errors = analyse(questions, [Candidate("北京大学", 3, 7, 1.0, doubt) for doubt in (0.1, 0.6, 0.9)], threshold=0.5)
    assert {name: count for name, (count, _) in errors.kinds.items()} == {"Abstained wrongly": 1}
    assert (errors.right_answers, errors.rightly_abstained, errors.gold_lengths) == (1, 1, [4, 4])
    assert [(group.name, group.errors, group.questions) for group in errors.by_question] == [("Where", 1, 3)]
