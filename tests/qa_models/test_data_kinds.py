"""Files as labelling tools, spreadsheets and data frames write them."""

import json
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import search
from qa_models.data.answers import stated_answers
from qa_models.data.columns import Hints
from qa_models.data.locating import locate
from qa_models.data.questions import Answer
from qa_models.data.reading import read_data, read_rows
from qa_models.data.records import record_rows
from qa_models.errors import InputError
from tests.qa_models.test_reading import CASES, CELLS, ROWS

OTHER = CASES / "other"
CLEAN = [(q.context, q.text, q.answers) for q in read_data(CASES / "clean.json").questions]
OSLO = "Oslo had a ferry before the war. The new ferry was built in Oslo."
FILLER = [{"context": f"Pier {n}", "question": "Which?", "answer": str(n)} for n in range(30)]


def content(data, columns=None, no_answer=None):
    return [(q.context, q.text, q.answers) for q in read_data(data, hints=Hints.parse(columns, no_answer)).questions]


def texts(data):
    return [[answer.text for answer in answers] for _, _, answers in content(data)]


def test_markers_of_no_answer_are_neither_answers_nor_context():
    assert content(OTHER / "answernotfound.csv") == CLEAN
    assert content(OTHER / "subjqa.csv", "context=review,answer=human_ans_spans") == CLEAN
    rows = [{"context": c, "question": q, "answer": a or "n/a"} for c, q, a in CELLS]
    assert content(rows, no_answer="N/A") == CLEAN


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("zip-of-two-files.zip", "ferry.json, rocks.json"),
        ("subjqa.csv", "review, human_ans_spans.*--columns context=COLUMN,answer=COLUMN"),
        ("coqa.json", "story, questions, answers.*--columns"),
        ("newsqa.csv", "story_text, question, answer_char_ranges.*--columns"),
    ],
)
def test_a_refusal_lists_what_was_found(name, cause):
    with pytest.raises(InputError, match=cause):
        read_data(OTHER / name)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [("contxt=review", "did you mean 'context'"), ("review", "NAME=COLUMN"), ("context=reviw", "'reviw'.*review")],
)
def test_a_mistyped_columns_option_is_explained(columns, cause):
    with pytest.raises(InputError, match=cause):
        search.check(OTHER / "subjqa.csv", columns=columns)


def test_check_names_unused_columns_the_encoding_and_what_was_left_out():
    found = search.check(OTHER / "subjqa.csv", columns={"context": "review", "answer": "human_ans_spans"})
    assert (found["unanswerable"], found["unused_columns"]) == (2, ["item_id", "q_review_id"])
    assert search.check(OTHER / "excel-windows-1252.csv")["encoding"] == "windows-1252"
    assert content(OTHER / "excel-windows-1252.csv") == [(c.replace("🚢", "?"), q, a) for c, q, a in CLEAN]
    assert search.check(OTHER / "one-empty-question.json")["left_out"] == {"6": "the question is empty"}
    assert content(OTHER / "one-empty-question.json") == CLEAN
    lost = search.check(OTHER / "answer-only-inside-a-word.csv")["answers_not_in_context"]
    assert lost == ["question-1", "question-2"]


@pytest.mark.parametrize("path", sorted(OTHER.glob("several-answers-*")), ids=lambda path: path.name)
def test_several_answers_are_one_question(path):
    assert texts(path) == [["1962", "in 1962"], ["Zoë Marchetti", "Marchetti"], [], ["Basalt"], []]


def test_rows_for_each_annotator_are_merged_without_ids_too():
    rows = [{"context": OSLO, "question": "Where?", "answer": answer} for answer in ("Oslo", "in Oslo", "Oslo", "")]
    assert texts(rows) == [["Oslo", "in Oslo"]]
    assert len(read_data(rows, labels=False).questions) == 4
    assert texts([row | {"id": n, "Worker ID": n} for n, row in enumerate(rows)]) == [["Oslo", "in Oslo"]]
    assert len(texts([row | {"id": n} for n, row in enumerate(rows)])) == 4


@given(st.lists(st.text("ab' \"\\\né,[]", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=30))
def test_a_list_in_a_cell_reads_back_however_it_was_printed(answers):
    starts = list(range(len(answers)))
    for show in (json.dumps, str, lambda v: str(np.array(v)), lambda v: repr(np.array(v)), lambda v: [*np.array(v)]):
        if not any(text.startswith("[") for text in answers):
            found = stated_answers(str(show(answers)), str(show(starts)), "", "here")
            assert found == list(zip(answers, starts, strict=True))
    assert texts(OTHER / "numpy-list-cell.csv")[0] == ["1962", "in 1962"]


@pytest.mark.parametrize(
    "labels",
    [
        {"answer": "Oslo", "position": 60},
        {"answer": "Oslo", "end": 64, "start_char": "60.0"},
        {"answer": "Oslo", "indices": "(60, 64)"},
        {"answers": [{"text": "Oslo", "offset": 60}]},
        {"text": "Oslo", "start_offset": 60},
        {"answers": ["Oslo"], "detected_answers": {"text": ["oslo"], "char_spans": [{"start": [60], "end": [63]}]}},
    ],
    ids=str,
)
def test_offsets_are_found_under_any_name(labels):
    assert content([{"context": OSLO, "question": "Where?", "votes": 3} | labels])[0][2] == (Answer("Oslo", 60),)
    assert content(OTHER / "mrqa-later-occurrence.jsonl")[0][2] == (Answer("Oslo", 60),)


@pytest.mark.parametrize(
    ("text", "context", "expected"),
    [
        ("no", "Go north. No.", ("No", 10)),
        ("19", "In 1962", ("19", -1)),
        ("Both humans and swin", "In both humans and swine", ("both humans and swin", 3)),
        ("100", "It is 100km", ("100", 6)),
        ("부산", "배는 부산에서", ("부산", 3)),
        ("1962", "于1962年", ("1962", 1)),
        ("القاهرة", "والقاهرة", ("القاهرة", 1)),
        ("STRASSE 5", "Die Straße  5", ("Straße  5", 4)),
        ("it 's", "So it’s", ("it’s", 3)),
        ("zoe", "By Zoë", ("zoe", -1)),
    ],
)
def test_an_answer_is_whole_words_in_its_contexts_spelling(text, context, expected):
    assert locate(text, None, context) == expected
    assert texts(OTHER / "answer-retokenised.csv") == [["wasn't bitter"], ["100%"]]


def test_label_studios_exports(tmp_path):
    tasks = json.loads((CASES / "same/label-studio.json").read_bytes())
    flat = []
    for task in tasks:
        spans = [result["value"] for result in task["annotations"][0]["result"]]
        flat.append(task["data"] | {"id": task["id"], "annotator": 1, "annotation_id": 9, "lead_time": 1.5})
        flat[-1] |= {"answer": spans} if spans else {}
    assert content(flat) == CLEAN
    waiting = {"text": OSLO, "question": "Where?"}
    cells = [row | {"answer": json.dumps(row["answer"])} if "answer" in row else row for row in flat]
    pd.DataFrame([*cells, waiting | {"id": 6}]).to_csv(tmp_path / "export.csv", index=False)
    assert content(tmp_path / "export.csv") == CLEAN

    del tasks[1]["annotations"][0]["result"][0]["value"]["text"]  # Its offsets are in UTF-16.
    skipped = {"was_cancelled": True, "result": []}
    without_text = {"result": [{"value": {"start": 60, "end": 64, "labels": ["Answer"]}}]}
    for number, annotations in enumerate([[], [skipped], [skipped, without_text]], 6):
        tasks.append({"id": number, "data": waiting, "annotations": annotations, "predictions": [without_text]})
    assert content(tasks) == [*CLEAN, (OSLO, "Where?", (Answer("Oslo", 60),))]
    assert list(read_data(tasks).left_out) == ["6", "7"]


def test_haystack_asks_one_question_of_many_documents():
    asked = {"id": 7, "question": "Which?", "is_impossible": False}
    paragraphs = [
        {"document_id": n, "context": f"Pier {n}", "qas": [asked | {"answers": [{"text": str(n), "answer_start": 5}]}]}
        for n in (1, 2, 3)
    ]
    assert [q.id for q in read_data({"data": [{"paragraphs": paragraphs}]}).questions] == ["7", "7-2", "7-3"]
    assert all(paragraphs)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_every_layout_of_pandas_json(orient, tmp_path):
    pd.DataFrame(ROWS).to_json(tmp_path / "q.json", orient=orient)
    assert content(tmp_path / "q.json") == CLEAN


def test_data_in_memory_and_its_files(tmp_path):
    import datasets

    frame, dataset = pd.DataFrame(ROWS), datasets.Dataset.from_list(ROWS[::-1]).select([4, 3, 2, 1, 0])
    typed = pd.DataFrame(CELLS, columns=["context", "question", "answer"]).replace("", None).convert_dtypes()
    dataset.save_to_disk(tmp_path / "shards", num_shards=2)
    dataset.to_csv(tmp_path / "q.csv")
    dataset.to_json(tmp_path / "q.jsonl")
    frame.to_feather(tmp_path / "q.feather")
    typed.to_excel(tmp_path / "q.xlsx")
    for data in (ROWS, frame, typed, dataset, dataset.to_pandas(), dataset.flatten(), frame.to_dict("list")):
        assert content(data) == CLEAN
    for name in ("shards", "q.feather", "q.xlsx", "q.csv", "q.jsonl"):
        assert content(tmp_path / name) == CLEAN
    with pytest.raises(InputError, match="a DataFrame, a Dataset or a list of dicts, found int"):
        search.check(5)


def test_a_workbook_with_a_title_merged_cells_and_other_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Notes"
    book.create_sheet("Empty")
    sheet = book.create_sheet("Questions")
    rows = [["My questions"], ["Context", "Question", "Answer"], ["In 1962 Ada", "When?", 1962], [None, "Who?", "Ada"]]
    for row, cells in enumerate(rows, 3):
        for column, value in enumerate(cells, 2):
            sheet.cell(row, column, value)
    sheet.merge_cells("B5:B6")
    book.save(tmp_path / "q.xlsx")
    assert texts(tmp_path / "q.xlsx") == [["1962"], ["Ada"]]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "q.xlsx")
    with pytest.raises(InputError, match="on 2 sheets"):
        read_data(tmp_path / "q.xlsx")


def test_a_zip_made_by_a_mac(tmp_path):
    with zipfile.ZipFile(tmp_path / "q.zip", "w") as archive:
        for name in ("__MACOSX/data/._q.json", "data/.DS_Store", "data/README.md"):
            archive.writestr(name, "other")
        archive.write(CASES / "clean.json", "data/q.json")
    assert content(tmp_path / "q.zip") == CLEAN


@pytest.mark.parametrize("flaw", [{"question": " "}, {"context": None}, {"is_impossible": True}, {"answer_start": "x"}])
def test_flawed_rows_are_left_out_up_to_a_tenth(flaw):
    def with_flaws(count):
        return [row | flaw for row in FILLER[:count]] + FILLER[count:]

    reading = read_data(with_flaws(3))
    assert list(reading.left_out) == ["question-1", "question-2", "question-3"] and len(reading.questions) == 27
    with pytest.raises(InputError, match="row 1: .*4 of 30 rows"):
        read_data(with_flaws(4))
    with pytest.raises(InputError, match="row 1"):
        read_rows(record_rows(with_flaws(1), "input"), "input")


def test_shuffled_rows_cost_no_more_than_grouped_ones(tmp_path):
    contexts = [f"{n} " + "long text " * 10_000 for n in range(5)]
    rows = [{"title": f"T{n}", "context": contexts[n % 5], "question": f"Q{n}?", "answer": "long"} for n in range(600)]
    pd.DataFrame(rows).to_parquet(tmp_path / "q.parquet")
    tracemalloc.start()
    questions = read_data(tmp_path / "q.parquet").questions
    questions.write_squad(tmp_path / "q.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000 and (tmp_path / "q.json").stat().st_size < 700_000  # against 60 MB, row by row
    assert [q.text for q in questions] == [row["question"] for row in rows]
    assert read_data(tmp_path / "q.json").questions.items == questions.grouped().items


def test_an_opendocument_sheet(tmp_path):
    cells = "<table:table-cell office:value-type='string'><text:p>{}</text:p></table:table-cell>" * 3
    rows = [cells.format("context", "question", "answer"), cells.format("By Ada", "Who?", "Ada")]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "q.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<table:table table:name='Questions'>{table}</table:table>")
    assert texts(tmp_path / "q.ods") == [["Ada"]]
