"""Large inputs: a million questions, and a search of a thousand trials.

python -m benchmarks.scale data [--questions 1000000]
python -m benchmarks.scale trials [--trials 1000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import search
from benchmarks.shared_data import TINY_BERT, data_path
from qa_models.data.questions import Questions
from qa_models.data.reading import read_file

PREPARE = f"""
import sys
from qa_models.data.reading import read_file
from qa_models.features.subwords import load_subwords
from qa_models.features.windows import build_features
from qa_models.recipes import TransformerRecipe
questions = read_file(sys.argv[1]).questions
build_features(questions, load_subwords("{TINY_BERT}"), TransformerRecipe(model="transformer"), True)
"""


def timed(label, *arguments):
    began, process = (
        time.perf_counter(),
        subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL),
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{label}: {time.perf_counter() - began:.1f} s, {cpu:.1f} CPU-s, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


def data(folder, most):
    """SQuAD's questions over again, with each copy of a context made distinct."""
    train, contexts = read_file(data_path("squad/train.json")).questions, {}
    for count in (most // 10, most):
        items = [
            q._replace(id=f"{q.id}-{n}", context=contexts.setdefault((n, q.context), f"{q.context} {n}"))
            for n in range(1 + count // len(train))
            for q in train
        ]
        Questions(items[:count]).write_squad(folder / "many.json")
        del items
        timed(f"check {count:,}", "-m", "search", "check", folder / "many.json")
        timed(f"read and prepare {count:,}", "-c", PREPARE, folder / "many.json")


def trials(folder, count):
    from tests.toy_search import write_space

    out, marks = folder / "run", []
    command = ["-m", "search", "run", write_space(folder), "--out", out, "--trials", count]
    driver = psutil.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while driver.poll() is None:
        started = len(list(out.glob("trials/*")))
        if started >= 1 + len(marks) * count // 5 and len(marks) < 5 or started >= count and len(marks) == 5:
            marks.append((started, time.perf_counter()))
            each = (marks[-1][1] - marks[-2][1]) / (started - marks[-2][0]) if len(marks) > 1 else 0
            disk = sum(
                os.lstat(Path(top, name)).st_size
                for top, _, names in os.walk(out)
                for name in names
                if Path(top, name).exists()
            )
            memory = driver.memory_info().rss
            print(f"{started} trials: {each:.2f} s each, driver {memory / 1e6:.0f} MB, disk {disk / 1e6:.1f} MB")
        time.sleep(1)
    assert search.status(out)["state"] == "finished"
    for verb in ("report", "status"):
        timed(verb, "-m", "search", verb, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["data", "trials"])
    parser.add_argument("--questions", type=int, default=1_000_000)
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["QASEARCH_CACHE"]:
        scratch = Path(os.environ["QASEARCH_CACHE"])
        data(scratch, options.questions) if options.what == "data" else trials(scratch, options.trials)
