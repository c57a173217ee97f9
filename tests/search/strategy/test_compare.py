"""`compare`, from Python and from the command line."""

import json
import subprocess
import sys

import pytest

import search
from qa_models.data.generated import generate
from tests.toy_search import qasearch


@pytest.fixture
def files(tmp_path):
    questions = generate(200, 0)
    questions.write_squad(tmp_path / "gold.json")
    right = {q.id: q.answers[0].text if q.answers else "" for q in questions}
    (tmp_path / "right.json").write_text(json.dumps(right))
    (tmp_path / "silent.json").write_text(json.dumps(dict.fromkeys(right, "")))
    return [tmp_path / f"{name}.json" for name in ("gold", "silent", "right")]


def test_the_difference_is_a_minus_b_as_evaluate_scores_them(files):
    found = json.loads(qasearch("compare", *files, "--json")[0])
    assert found["difference"]["value"] == pytest.approx(search.evaluate(*files[:2])["f1"] - 100)
    assert found["difference"]["low"] < found["difference"]["value"] < found["difference"]["high"] < 0
    assert "B is better." in qasearch("compare", *files)[0]


def test_files_are_compared_without_torch(files):
    code = "import search, sys; search.compare(*sys.argv[1:]); assert not {'torch', 'ray', 'optuna'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, *files], check=True)


def test_a_metric_of_ones_own_sees_the_texts(files):
    found = search.compare(*files, metric=lambda answer: -2.0 if answer.text else 0.0)
    assert found["a"]["value"] == 0 and found["difference"]["value"] == pytest.approx(found["a_better"])


def test_a_search_on_s3_is_its_winner(toy, s3, files):
    toy(out=s3.uri).run(trials=1)
    winner = search.fetch(s3.uri, files[0].with_name("winner"))
    found = search.compare(files[0], s3.uri, winner, trust_code=True)
    assert found["a"] == found["b"] and found["a_better"] == found["b_better"] == 0


def test_a_missing_file_is_not_taken_for_a_model(files):
    with pytest.raises(search.InputError, match=r"absent\.json"):
        search.compare(files[0], files[1], "absent.json")


def test_a_search_against_its_runner_up_gives_the_verdicts_own_lead(toy):
    run = toy().run(trials=2)
    lead = run.status["verdict"]["over_runner_up"]
    second = run.path / f"trials/{lead['trial']}/model"
    found = search.compare(run.path / "data/test.json", run.path, second, trust_code=True)
    assert found["difference"] == pytest.approx({key: lead[key] for key in ("value", "low", "high")})
    with pytest.raises(search.InputError, match="--trust-code"):
        search.compare(run.path / "data/test.json", run.path, second)
