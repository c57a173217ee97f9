"""Whether a checkpoint has already been trained on some questions, so that its score on them would flatter it."""

import heapq
import re
from pathlib import Path
from typing import Any

import xxhash

from qa_models.data.passages import plain_text
from qa_models.data.questions import Question, Questions
from qa_models.data.splits import PAPERS_DEV_ARTICLES
from qa_models.files.cards import card_metadata, own_manifest

LEAST_SHARE = 0.2  # of the questions
NEARLY_ALL = 0.9
MARKS = 512  # passages that a saved model remembers: those with the lowest digests
LEAST_MARKS = 3  # of such a sample, to judge by

_SQUAD_NAME = re.compile(r"(^|[-_/])squad([-_]?v?[12](\.?\d)?)?([-_]|$)", re.IGNORECASE)
_SQUAD_DATASETS = {"squad", "squad_v2", "rajpurkar/squad", "rajpurkar/squad_v2"}
# SQuAD's ids are 24 hexadecimal digits, of which the first eight are a time: early 2016, or late 2017 to April 2018.
_SQUAD_ID = re.compile(r"(56[b-f]|57[0-3]|59[c-f]|5a[0-9a-d])[0-9a-f]{21}")
_SQUAD_DEV_ARTICLES = PAPERS_DEV_ARTICLES | {
    *("Amazon_rainforest", "American_Broadcasting_Company", "Apollo_program", "Black_Death", "Chloroplast"),
    *("Civil_disobedience", "Construction", "Ctenophora", "Doctor_Who", "Economic_inequality", "Fresno,_California"),
    *("Genghis_Khan", "Geology", "Intergovernmental_Panel_on_Climate_Change", "Jacksonville,_Florida", "Kenya"),
    *("Martin_Luther", "Newcastle_upon_Tyne", "Nikola_Tesla", "Oxygen", "Pharmacy", "Prime_number", "Private_school"),
    *("Rhine", "Sky_(United_Kingdom)", "Southern_California", "Super_Bowl_50", "Teacher", "United_Methodist_Church"),
    *("University_of_Chicago", "Victoria_(Australia)", "Victoria_and_Albert_Museum"),
}


def trained_on(encoder: str, questions: Questions) -> str | None:
    """A phrase that names the data, if a fifth or more of `questions` are recognisably what `encoder` was trained on.

    Two things are recognised: SQuAD's training articles, by their ids and titles, and the passages that a model saved
    by qasearch was trained on. None means only that nothing was recognised. Nothing is downloaded.
    """
    if not questions:
        return None
    shares = {seen["data"]: _share_seen(seen["passages"], questions) for seen in _lineage(encoder)}
    if _knows_squad(encoder):
        shares["SQuAD's training articles"] = sum(map(_in_squad_training_set, questions)) / len(questions)
    data, share = max(shares.items(), key=lambda item: item[1], default=("", 0.0))
    if share < LEAST_SHARE:
        return None
    return data if share >= NEARLY_ALL else f"{data} (about {share:.0%} of these questions)"


def training_record(encoder: str | None, data: str, train: Questions | None) -> dict[str, Any]:
    """What a saved model keeps for `trained_on`. `train` is None if it was not trained."""
    seen = _lineage(encoder) if encoder else []
    if train:
        marks = heapq.nsmallest(MARKS, {_mark(context) for context in train.contexts})
        seen = [*seen, {"data": f"the training questions of {data}", "passages": " ".join(marks)}]
    return {"squad": bool(encoder and _knows_squad(encoder)), "seen": seen}


def _lineage(encoder: str) -> list[dict[str, str]]:
    match own_manifest(encoder):
        case {"trained_on": {"seen": list(seen)}}:
            return seen
    return []


def _mark(context: str) -> str:
    return xxhash.xxh3_64_hexdigest(plain_text(context))


def _share_seen(passages: str, questions: Questions) -> float:
    """The marks are those of all the passages up to some digest, so the questions up to there are a fair sample."""
    marks, of_context = set(passages.split()), {context: _mark(context) for context in questions.contexts}
    judged = [of_context[question.context] for question in questions]
    if len(marks) == MARKS:
        last = max(marks)
        judged = [mark for mark in judged if mark <= last]
        if len(marks.intersection(judged)) < LEAST_MARKS:
            return 0.0
    return sum(mark in marks for mark in judged) / len(judged)


def _knows_squad(encoder: str) -> bool:
    match own_manifest(encoder):  # Such a folder's name is the user's, and says nothing.
        case {"trained_on": {"squad": bool(known)}}:
            return known
        case {"data": str(data), "recipe": {"encoder": str(start)}}:  # saved by the first release
            return data in _SQUAD_DATASETS or bool(_SQUAD_NAME.search(Path(start).name))
    named = card_metadata(encoder).get("datasets") or []
    datasets = set(map(str, named if isinstance(named, list) else [named]))
    return bool(datasets & _SQUAD_DATASETS or _SQUAD_NAME.search(Path(encoder).name))


def _in_squad_training_set(question: Question) -> bool:
    """Only the title tells a training question from a dev question, so one without a title is not recognised."""
    title = question.title.replace(" ", "_")
    return bool(title and _SQUAD_ID.fullmatch(question.id)) and title not in _SQUAD_DEV_ARTICLES
