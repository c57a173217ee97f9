import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from qa_models.data import formats
from qa_models.data.answers import NO_ANSWER_MARKERS
from qa_models.data.generated import generate
from qa_models.data.locating import locate
from qa_models.data.questions import Answer, Question, Questions
from qa_models.data.reading import read_file
from qa_models.data.splits import PAPERS_DEV_ARTICLES, DataSource, load_splits
from qa_models.errors import InputError

CASES = Path(__file__).parents[1] / "cases"
ROWS = [json.loads(line) for line in (CASES / "same/hub-rows.jsonl").read_bytes().splitlines() if line.strip()]
CELLS = [[row["context"], row["question"], "".join(row["answers"]["text"])] for row in ROWS]


def content(path):
    return [(q.context, q.text, q.answers) for q in read_file(path).questions]


def sheet(header=("context", "question", "answer"), above=(), cells=CELLS, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows([*above, header, *cells])
    return text.getvalue()


@pytest.mark.parametrize("path", sorted((CASES / "same").iterdir()), ids=lambda path: path.name)
def test_every_spelling_reads_like_the_clean_file(path):
    assert content(path) == content(CASES / "clean.json")
    assert content(path)[1][2] == (Answer("Zoë Marchetti", 58),)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("answers-not-in-context", r"3 of 3 answers are not in their context.*ids 1, 2, 4"),
        ("cut-off", r"line \d+.*cut off"),
        ("impossible-with-answer", r"id 2\).*is_impossible is true"),
        ("no-context", r"paragraph 1.*no 'context' field"),
        ("no-questions", "no questions"),
        ("same-id-twice", r"id 1\).*used twice"),
    ],
)
def test_a_broken_file_is_refused_with_its_place_and_cause(name, cause):
    with pytest.raises(InputError, match=f"{name}.json.*{cause}"):
        read_file(CASES / f"refused/{name}.json")


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("questions.csv", content)
    return buffer.getvalue()


SAVED = {
    "questions.zip": zipped(sheet()),
    "excel-unicode.txt": sheet(delimiter="\t").encode("utf-16"),
    "titled.CSV": sheet(("Context ", "QUESTION", "Answer Text"), above=[["My questions"], []]).encode(),
    "sep-line.csv": ("sep=;\r\n" + sheet(delimiter=";", quoting=csv.QUOTE_ALL)).encode(),
    "gaps.tsv.gz": gzip.compress(sheet(cells=[CELLS[0], [], ["", "", ""], *CELLS[1:]], delimiter="\t").encode()),
    "pandas.csv": pd.DataFrame(ROWS).to_csv().encode(),
    "array.json.bz2": bz2.compress(json.dumps(ROWS).encode()),
    "lines.json.xz": lzma.compress("\r\n\r\n".join(map(json.dumps, ROWS)).encode("utf-8-sig")),
    "rows.parquet": pd.DataFrame(ROWS).to_parquet(),
    "utf16.json": (CASES / "clean.json").read_text("utf-8").encode("utf-16"),
    "capitals.json": json.dumps([{key.title(): value for key, value in row.items()} for row in ROWS]).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_other_ways_of_saving(name, tmp_path):
    (tmp_path / name).write_bytes(SAVED[name])
    assert content(tmp_path / name) == content(CASES / "clean.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (sheet(cells=[["Паром построен в Осло", "Где?", "Осло"]]).encode("cp1251"), "not UTF-8"),
        (sheet(cells=[["渡轮在青岛建成", "哪里？", "青岛"]]).encode("gbk"), "not UTF-8"),
        (sheet(cells=[["Zoë", "Who?", "Zoë"]]).encode() + b"\xe9", "not UTF-8"),
        (b"context,question,answer\nA, b,Who?,b\n", "line 2: has more cells"),
        (b'context,question,answer\n"A b,Who?,b\nC,What?,C\n', "line 2: a quotation mark"),
        (b"text,ask\nA,B\n", "no header row"),
        (b"context,question\nA,B\n", "no 'answer'"),
        (b"context,question,answer,Context\nA,B,A,A\n", "more than one"),
        (b'[{"context": "\\ud83d", "question": "a", "answers": []}]', "half of a character"),
        (b"[" * 100_000, "nested"),
        (b"context,question,answer\n" + b"a" * 1_000_001 + b",b,a", "limit of 1,000,000 characters"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ambiguous_file_gets_a_message(text, cause, tmp_path):
    (tmp_path / "file").write_bytes(text)
    with pytest.raises(InputError, match=cause):
        read_file(tmp_path / "file")


def test_the_size_limit_counts_uncompressed_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 10_000)
    (tmp_path / "big.json.gz").write_bytes(gzip.compress(b" " * 20_000))
    with pytest.raises(InputError, match="over the limit"):
        read_file(tmp_path / "big.json.gz")


def test_offsets_move_to_the_occurrence_that_was_meant():
    assert locate("art", None, "A start in art").start == 11
    assert locate("x", 9, "x and then x").start == 11
    assert locate("x", 9, "🚢🚢🚢🚢 x y x").start == 9  # already right
    assert locate("x", 11, "🚢🚢🚢🚢🚢 x y x.").start == 6  # counted in UTF-16
    assert read_file(CASES / "same/offsets-all-zero.json").moved_offsets == 3


def test_an_answer_typed_with_other_spaces_or_accents_takes_the_contexts_spelling(tmp_path):
    cells = [["By Zoe\u0308\xa0Marchetti\r\nJr.", "Who?", "Zo\xeb Marchetti Jr.", "1"], ["", "", "", "2"]]
    (tmp_path / "q.csv").write_bytes(sheet(("context", "question", "answer", "row"), cells=cells).encode())
    assert [q.answers for q in read_file(tmp_path / "q.csv").questions] == [(Answer(cells[0][0][3:], 3),)]


def test_a_few_lost_answers_are_listed_and_kept(tmp_path):
    cells = [[f"Fact {n}", "Which?", str(n) if n else "N/A"] for n in range(10)]
    (tmp_path / "q.csv").write_text(sheet(cells=cells))
    reading = read_file(tmp_path / "q.csv")
    assert reading.lost_answers == ["question-1"] and reading.questions[0].answers == (Answer("N/A", -1),)


@given(st.lists(st.tuples(st.text(), st.text().filter(str.strip), st.text()), min_size=1, max_size=5))
def test_what_is_written_reads_back(tmp_path, parts):
    assume(not any(marker in "".join(part) for part in parts for marker in NO_ANSWER_MARKERS))
    questions = Questions(
        [Question(str(n), "q", a + b.strip() + c, (Answer(b.strip(), len(a)),)) for n, (a, b, c) in enumerate(parts)]
    )
    questions.write_squad(tmp_path / "q.json")
    assert (
        read_file(tmp_path / "q.json").questions.items
        == Questions.read_written(tmp_path / "q.json").items
        == questions.grouped().items
    )


@pytest.mark.parametrize("titled", [True, False])
def test_one_file_is_split_without_sharing_an_article_or_a_context(titled, tmp_path):
    Questions([q if titled else q._replace(title="") for q in generate(800, 0)]).write_squad(tmp_path / "q.json")
    splits, again = (load_splits(DataSource(str(tmp_path / "q.json")), True) for _ in range(2))
    assert [len(part) for part in splits.named().values()] == [480, 160, 160]
    groups = [{q.title or q.context for q in part} for part in splits.named().values()]
    assert sum(map(len, groups)) == len(set.union(*groups))
    assert splits.test.fingerprint == again.test.fingerprint


def test_questions_in_two_splits_are_refused_whatever_their_ids(tmp_path):
    generate(80, 0).write_squad(tmp_path / "train.json")
    Questions([*generate(40, 1), generate(80, 0)[5]._replace(id="other")]).write_squad(tmp_path / "dev.json")
    with pytest.raises(InputError, match=r"1 questions are also in .*train.json \(ids other\)"):
        load_splits(DataSource(str(tmp_path / "train.json"), str(tmp_path / "dev.json")), True)


def test_a_data_set_loads_through_datasets(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "set").mkdir()
    for seed, split in enumerate(["train", "validation"]):
        rows = [
            {"id": q.id, "title": q.title, "context": q.context, "question": q.text}
            | {"answers": {"text": [a.text for a in q.answers], "answer_start": [a.start for a in q.answers]}}
            for q in generate(80, seed)
        ]
        pd.DataFrame(rows).to_parquet(tmp_path / f"set/{split}.parquet")
    splits = load_splits(DataSource(dataset=str(tmp_path / "set")), True)
    assert splits.train.items == generate(80, 0).items and len(splits.dev) == len(splits.test) == 40


def test_squads_dev_set_is_split_as_the_papers_split_it(shared):
    splits = load_splits(DataSource(str(CASES / "clean.json"), str(shared / "scoring/dev-v2.0.json")), True)
    assert {q.id for q in splits.dev} == {q.id for q in read_file(shared / "squad/dev.json").questions}
    assert len({q.title for q in splits.test} - PAPERS_DEV_ARTICLES) == 19
