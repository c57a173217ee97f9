"""Reading 500,000 questions from each format, beside the time that its own library takes only to load them.

    python -m benchmarks.speed_formats [ROWS] [FORMAT...]

The questions are SQuAD's, repeated, with each context cut to the sentences around its answer. Each format is
read once, in a process of its own. Times are CPU seconds, which other work on the machine disturbs least.
"""

import json
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import datasets
import pandas as pd

from benchmarks.shared_data import repeated, squad
from benchmarks.speed_commands import short
from qa_models.data.reading import read_data


def hub_rows(questions):
    return [
        {"id": q.id, "title": q.title, "context": q.context, "question": q.text}
        | {"answers": {"text": [a.text for a in q.answers], "answer_start": [a.start for a in q.answers]}}
        for q in questions
    ]


def sheet(questions):
    rows = ((q.id, q.context, q.text, *(q.answers[0] if q.answers else ("", None))) for q in questions)
    return pd.DataFrame(rows, columns=["id", "context", "question", "answer", "answer_start"]).convert_dtypes()


def write_label_studio(questions, path):
    def task(q):
        spans = [{"start": start, "end": start + len(text), "text": text, "labels": ["A"]} for text, start in q.answers]
        result = [{"type": "labels", "value": span} for span in spans]
        return {"id": q.id, "data": {"text": q.context, "question": q.text}, "annotations": [{"result": result}]}

    path.write_text(json.dumps(list(map(task, questions))))


def write_mrqa(questions, path):
    with path.open("w") as out:
        for q in questions:
            found = [{"text": text, "char_spans": [[start, start + len(text) - 1]]} for text, start in q.answers]
            qa = {"qid": q.id, "question": q.text, "answers": [a.text for a in q.answers], "detected_answers": found}
            out.write(json.dumps({"context": q.context, "qas": [qa]}) + "\n")


def write_windows_csv(questions, path):
    sheet(questions).to_csv(path, index=False, encoding="cp1252", errors="replace")


def write_printed_lists(questions, path):
    frame = pd.json_normalize(hub_rows(questions))
    frame.to_csv(path, index=False)


def write_saved(questions, path):
    datasets.disable_progress_bars()
    datasets.Dataset.from_list(hub_rows(questions)).save_to_disk(path)


def load_json(path):
    return json.loads(path.read_bytes())


def load_lines(path):
    with path.open() as lines:
        return list(map(json.loads, lines))


# Each format's file name, its writer, and the usual way to load it as Python records.
FORMATS = {
    "SQuAD JSON": ("q.json", lambda questions, path: questions.write_squad(path), load_json),
    "Label Studio JSON": ("q.json", write_label_studio, load_json),
    "MRQA": ("q.jsonl", write_mrqa, load_lines),
    "pandas JSON": ("q.json", lambda questions, path: pd.DataFrame(hub_rows(questions)).to_json(path), load_json),
    "CSV in Windows-1252": ("q.csv", write_windows_csv, lambda p: pd.read_csv(p, encoding="cp1252").to_dict("records")),
    "CSV with lists in cells": ("q.csv", write_printed_lists, lambda path: pd.read_csv(path).to_dict("records")),
    "Excel": (
        "q.xlsx",
        lambda questions, path: sheet(questions).to_excel(path, index=False),
        lambda path: pd.read_excel(path, engine="calamine").to_dict("records"),
    ),
    "Parquet": (
        "q.parquet",
        lambda questions, path: pd.DataFrame(hub_rows(questions)).to_parquet(path),
        lambda path: pd.read_parquet(path).to_dict("records"),
    ),
    "save_to_disk": ("saved", write_saved, lambda path: datasets.load_from_disk(path).to_list()),
    "DataFrame": ("frame", lambda questions, path: sheet(questions).to_parquet(path), lambda f: f.to_dict("records")),
}


def timed(name, path, ours):
    """CPU seconds, and the most GB that the process held."""
    data = pd.read_parquet(path) if name == "DataFrame" else path
    began = time.process_time()
    (read_data if ours else FORMATS[name][2])(data)
    seconds = time.process_time() - began
    (peak,) = (line.split()[1] for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return seconds, int(peak) / 1e6


def print_table(rows=500_000, names=()):
    questions = repeated(short(squad().train), rows)
    print("| Format | Read and checked | Only loaded | Ratio |\n|---|---|---|---|")
    for name in names or FORMATS:
        file, write, _ = FORMATS[name]
        with tempfile.TemporaryDirectory() as scratch:
            write(questions, path := Path(scratch, file))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                ours, theirs = (pool.submit(timed, name, path, side).result() for side in (True, False))
        cells = [f"{seconds:.1f} s, {held:.1f} GB" for seconds, held in (ours, theirs)]
        print(f"| {name} | {' | '.join(cells)} | {ours[0] / theirs[0]:.1f} |", flush=True)


if __name__ == "__main__":
    print_table(int(sys.argv[1]) if sys.argv[1:] else 500_000, sys.argv[2:])
