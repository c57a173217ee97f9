"""The same passage is never on both sides of a split."""

import random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import search
from qa_models.data import passages
from qa_models.data.columns import Hints
from qa_models.data.generated import generate
from qa_models.data.groups import folds, independent_groups
from qa_models.data.passages import same_passages
from qa_models.data.questions import Question, Questions
from qa_models.data.splits import DataSource, held_out_share, load_splits
from qa_models.errors import InputError


def prose(seed, words=80):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(words))


def rows(seeds, change=str, question="Which?"):
    return [{"context": change(prose(n)), "question": question, "answer": prose(n).split()[30]} for n in seeds]


COPIES = {
    "a space": lambda text: text + " ",
    "case and spacing": lambda text: text.upper().replace(" ", "\xa0\n"),
    "an added sentence": lambda text: "Updated on Monday. " + text,
    "a part": lambda text: text[100:300],
    "a shifted window": lambda text: text[120:] + " " + prose(text, 20),
}


@pytest.mark.parametrize("change", COPIES.values(), ids=COPIES)
def test_copies_stay_together_and_check_names_them(change):
    data = rows(range(100)) + rows(range(100), change)
    splits = load_splits(DataSource(data), True)
    origins = [{(int(q.id.removeprefix("question-")) - 1) % 100 for q in part} for part in splits.named().values()]
    assert [len(part) for part in origins] == [60, 20, 20]
    found = search.check(data)
    assert found["repeated_contexts"] == 100 and "question-101" in found["problems"][0]


def test_a_shared_sentence_or_a_footer_does_not_make_a_copy():
    assert len(set(same_passages([prose(n // 2, 20) + " " + prose(100 + n) for n in range(40)]))) == 40
    assert len(set(same_passages([prose(n, 20) + " " + prose("footer") for n in range(40)]))) == 40
    assert len(set(same_passages(list(generate(4000, 0).contexts)))) == 1000


def test_many_versions_of_a_few_passages_are_not_taken_for_boilerplate():
    assert same_passages([f"{prose(n // 30)} (row {n})" for n in range(300)]).tolist() == [n // 30 for n in range(300)]


def test_copies_are_found_from_a_sample_of_shingles(monkeypatch):
    monkeypatch.setattr(passages, "WANTED_SHINGLES", 1)
    monkeypatch.setattr(passages, "CHUNK_BYTES", 5000)
    texts = [prose(n, 120) for n in range(200)]
    assert same_passages(texts + [f"Note: {text[:-30]}" for text in texts]).tolist() == [*range(200)] * 2


def test_the_rest_loses_its_questions_on_the_passages_of_a_given_test_set():
    test = rows(range(20)), rows([30], question="What?")
    train = rows(range(30, 60)) + rows([1, 2], COPIES["an added sentence"])
    splits = load_splits(DataSource(train, rows(range(70, 80)) + rows([3], question="Why?"), test[0] + test[1]), True)
    assert [len(part) for part in splits.named().values()] == [29, 10, 21]
    with pytest.raises(InputError, match="20 of the 20 training questions.*one --train file"):
        load_splits(DataSource(rows(range(20), question="What?"), rows(range(70, 80)), test[0]), True)


def test_a_runs_copy_of_shuffled_data_reads_back_as_the_same_splits(tmp_path):
    items = list(generate(400, 0))
    random.Random(0).shuffle(items)
    frame = pd.DataFrame(
        {"title": q.title, "context": q.context, "question": q.text, "answer": [a.text for a in q.answers]}
        for q in items
    )
    source = DataSource(frame)
    splits = load_splits(source, True)
    assert (source.files, str(source)) == ({}, "the DataFrame")
    for name, part in splits.named().items():
        part.write_squad(tmp_path / name)
        assert Questions.read_written(tmp_path / name).fingerprint == part.fingerprint
    again = load_splits(DataSource(tmp_path / "train", tmp_path / "dev"), False)
    assert (again.train.items, again.dev.items) == (splits.train.items, splits.dev.items)


def test_groups_are_articles_joined_by_passages_or_else_passages():
    def groups(*pairs):
        return independent_groups(Questions([Question("", "", text, (), title) for title, text in pairs])).tolist()

    assert groups("Aa", "Ab", "BB", "Bc", "Cd", "De", ("", "f"), ("", "g")) == [0, 0, 0, 0, 1, 2, 3, 4]
    assert groups("Aa", "Ab", "AB", "Ac") == [0, 1, 1, 2]
    assert groups() == []


@given(st.integers(2, 10), st.integers(0, 100))
def test_folds_hold_every_question_once_in_whole_articles(count, seed):
    questions = generate(800, 0)
    parts = folds(questions, count, seed)
    assert sorted(q for part in parts for q in part) == sorted(questions)
    assert sum(len({q.title for q in part}) for part in parts) == 20
    assert len(parts) == count and max(map(len, parts)) - min(map(len, parts)) <= 40


def test_folds_follow_their_seed_and_need_enough_passages():
    first, again, other = (folds(generate(800, 0), 4, seed)[0].items for seed in (0, 0, 1))
    assert first == again != other
    with pytest.raises(InputError, match="only 2 contexts.*fewer folds"):
        folds(generate(8, 0), 3)


def test_held_out_sets_are_sized_from_the_data():
    sizes = [round(count * held_out_share(count)) for count in (1200, 7000, 50_000, 500_000)]
    assert sizes == [240, 1000, 5000, 10_000]


def test_a_data_sets_configuration_and_its_split_called_valid(tmp_path, monkeypatch):
    import datasets

    parts = {"train": rows(range(10)), "valid": rows(range(10, 14)), "test": rows(range(20, 23))}
    loaded = datasets.DatasetDict({name: datasets.Dataset.from_list(part) for name, part in parts.items()})
    loaded.save_to_disk(tmp_path / "saved")
    monkeypatch.setattr(datasets, "load_dataset", lambda *name: {("own/set", "books"): loaded}[name])
    for source in (DataSource(dataset="own/set:books"), DataSource(loaded), DataSource(tmp_path / "saved")):
        assert [len(part) for part in load_splits(source, True).named().values()] == [10, 4, 3]


def test_a_named_column_must_be_in_one_of_the_splits():
    train, dev = pd.DataFrame(rows(range(10))).rename(columns={"context": "review"}), rows(range(10, 14))
    assert len(load_splits(DataSource(train, dev, hints=Hints.parse("context=review")), False).dev) == 4
    with pytest.raises(InputError, match="no column 'span'"):
        load_splits(DataSource(train, dev, hints=Hints.parse("context=review,answer=span")), False)
    with pytest.raises(InputError, match="no column 'review'"):
        search.check(dev, columns="context=review")
