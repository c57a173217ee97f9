import json
import subprocess
import sys

import pytest

from tests.qa_models.test_reading import CASES
from tests.toy_search import qasearch


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "bidaf-chr", "--out", "run"], "did you mean 'bidaf-char'"),
        (["run", "demo", "--out", "run", "--set", "epoch=2"], "did you mean 'epochs'"),
        (["run", "demo", "--out", "run", "--budget", "2"], "with its unit"),
        (["run", "demo", "--out", "run", "--train", CASES / "refused/cut-off.json"], "cut off"),
        (["run", "demo", "--out", "s3://key:secret@bucket/run"], "holds credentials"),
        (["train", "verifier", "--out", "run"], "is a space"),
        (["status", "run"], "no search there"),
        (["check", "absent.csv"], "No such file"),
        (["predict", "run", "--question", "Who?"], "both --question and --context"),
    ],
)
def test_wrong_input_gets_one_line_and_status_2(arguments, message, tmp_path):
    out, err = qasearch(*arguments, status=2, cwd=tmp_path)
    assert message in err and err.count("\n") == 1 and not out and "secret" not in err
    assert not list(tmp_path.iterdir())


def test_check_writes_a_clean_file_and_evaluate_prints_json(tmp_path):
    out, _ = qasearch("check", CASES / "same/offsets-all-zero.json", "--write", tmp_path / "clean.json")
    assert "5 questions" in out and "3 offsets moved" in out
    assert json.loads((tmp_path / "clean.json").read_bytes()) == json.loads((CASES / "clean.json").read_bytes())
    (tmp_path / "p.json").write_text(json.dumps(dict.fromkeys("12345", "")))
    assert json.loads(qasearch("evaluate", tmp_path / "clean.json", tmp_path / "p.json")[0])["f1"] == 40


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import search.cli.main; search.list_built_in()", {"torch", "ray", "optuna", "pandas"}),
        ("import search.cli.summaries, search.results.status, search.results.report", {"torch", "ray"}),
        (
            "import qa_models.training.standalone, qa_models.models.transformer; qa_models.load",
            {"ray", "optuna", "search"},
        ),
        ("import search; search.train('demo.yaml', 'out', dataset='generated')", {"ray"}),
    ],
)
def test_commands_import_only_what_they_need(code, absent, tmp_path):
    (tmp_path / "demo.yaml").write_text("model: recurrent\nword_vectors: none\nepochs: 0.01\nmax_dev_questions: 8\n")
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], cwd=tmp_path, text=True
    )
    assert not absent & set(loaded.split())
