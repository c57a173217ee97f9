"""We delete only what we made, and make again what is gone or damaged."""

import shutil

import pytest

import search
from qa_models.errors import InputError
from search.engine.tasks import Task
from search.store.storage import open_storage
from tests.search.inline import InOrder, Search, outcome
from tests.toy_search import qasearch

WEIGHTS = "model/model.safetensors"


def has_paused(trials):
    return any(trial.state == "paused" for trial in trials)


@pytest.mark.parametrize(
    "deleted", ["trials/*/model", "best", "best/recipe.yaml", "trials", "**/model", "verdict.json"]
)
def test_whatever_is_deleted_resume_leaves_the_same_winner(deleted, toy):
    run = toy().run(trials=3)
    weights, verdict = (run.path / "best" / WEIGHTS).read_bytes(), run.status["verdict"]
    for path in list(run.path.glob(deleted)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    run.resume()
    assert (run.path / "best" / WEIGHTS).read_bytes() == weights and (run.path / "best/recipe.yaml").exists()
    assert run.status["verdict"]["test"] == verdict["test"] and not run.jobs


def test_a_new_winner_keeps_the_users_files_in_best(toy, out):
    run, storage = toy({"learning_rate": [1e-5, 3e-2]}, out), open_storage(out)
    run.run(trials=1, sampler=InOrder())
    for name in ("best/NOTES.txt", "best/model/mine.onnx"):
        storage.write_text(name, "mine")
    assert run.resume(trials=2).status["verdict"]["winner"] == 1
    assert storage.pull(f"best/{WEIGHTS}").read_bytes() == storage.pull(f"trials/1/{WEIGHTS}").read_bytes()
    assert storage.pull("best/NOTES.txt").read_text() == storage.pull("best/model/mine.onnx").read_text() == "mine"


def test_a_refused_search_keeps_the_users_files_and_its_reason_and_frees_the_folder(toy, out, monkeypatch):
    run, storage, mine = toy(out=out), open_storage(out), ["data/mine.csv", "notes.txt", "trials/list.txt"]

    def refuses(task):
        for name in mine:
            storage.write_text(name, "mine")
        raise InputError("max_length: is too long")

    with monkeypatch.context() as patch:
        patch.setattr(Task, "_check", refuses)
        with pytest.raises(InputError, match="too long"):
            run.run(trials=1)
    assert storage.files() == mine
    assert (run.status["state"], run.status["error"]) == ("failed", "max_length: is too long")
    assert run.run(trials=1).status["state"] == "finished" and set(mine) < set(storage.files())


def test_a_file_that_came_after_a_refusal_is_not_written_over(toy, quick_timing):
    run = toy({"epochs": 1000, "pause": 0.02})
    with pytest.raises(InputError, match="one training takes"):
        run.run(budget=30)
    assert "one training takes" in qasearch("status", run.path)[0]
    open_storage(run.path).write_text("data/train.json", "mine")
    with pytest.raises(InputError, match="not empty"):
        run.run(trials=1)


def test_folder_markers_do_not_block_a_folder_on_s3(toy, s3):
    s3.client.put_object(Bucket="bucket", Key=s3.uri.split("/", 3)[3] + "/data/", Body=b"")
    assert toy(out=s3.uri).run(trials=1).status["state"] == "finished"


def test_a_budget_below_the_time_spent_is_refused_and_changes_nothing(toy):
    run = toy().run_until(has_paused, trials=9)
    before = {path: path.read_bytes() for path in run.path.rglob("*") if path.is_file() and path.name != "driver.json"}
    with pytest.raises(InputError, match="is the total for the whole search"):
        run.resume(budget=0.001)
    assert any("checkpoint" in path.name for path in before)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_corrupt_checkpoint_is_named_and_its_trial_trained_again(toy):
    expected, run = outcome(toy().run(trials=3).trials), toy().run_until(lambda trials: len(trials) == 3, trials=3)
    for checkpoint in run.path.glob("trials/*/checkpoint.safetensors"):
        checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    assert outcome(run.resume().trials) == expected
    assert any("checkpoint.safetensors is damaged" in line for line in run.log)


@pytest.mark.parametrize("content", ["", "[]", '{"done": 3}'])
def test_a_damaged_heartbeat_costs_nothing(content, toy):
    run = toy().run_until(has_paused, trials=3)
    (run.path / "driver.json").write_text(content)
    assert run.status["state"] == "interrupted" and run.status["elapsed"] == run.trials[0].last.elapsed > 0
    assert run.resume().status["state"] == "finished"


def test_a_damaged_line_in_the_study_is_named_and_the_remedy_works(toy):
    run = toy().run(trials=3)
    expected, lines = outcome(run.trials), (run.path / "study.log").read_bytes().splitlines(keepends=True)
    middle = len(lines) // 2
    (run.path / "study.log").write_bytes(b"".join([*lines[:middle], b"\0\0\xff\n", *lines[middle + 1 :]]))
    for verb in (search.status, search.resume):
        with pytest.raises(InputError, match=f"study.log, line {middle + 1}: is damaged"):
            verb(run.path)
    (run.path / "study.log").write_bytes(b"".join(lines[:middle]))
    assert outcome(run.resume().trials) == expected


def test_a_moved_project_is_extended_and_one_that_lost_its_vectors_stays_finished(tmp_path):
    run = Search(tmp_path / "here", {"word_vectors": "vectors/glove.txt", "word_dim": None})
    (tmp_path / "here/vectors").mkdir()
    (tmp_path / "here/vectors/glove.txt").write_text("born 1 0\nin 0 1\n")
    run.run(trials=1)
    run.path = (tmp_path / "here").rename(tmp_path / "there") / "run"
    assert [trial.state for trial in run.resume(trials=2).trials] == ["completed"] * 2
    (tmp_path / "there/vectors/glove.txt").unlink()
    with pytest.raises(InputError, match="glove.txt: is gone"):
        run.resume(trials=3)
    assert run.status["state"] == run.resume().status["state"] == "finished"


def test_an_extension_that_cannot_begin_leaves_the_search_finished(toy, monkeypatch):
    run = toy().run(trials=1)

    def no_cluster(_):
        raise InputError("cluster: cannot join Ray")

    monkeypatch.setattr("tests.search.inline.InlineExecutor.__enter__", no_cluster)
    with pytest.raises(InputError, match="cannot join"):
        run.resume(trials=5)
    assert run.status["verdict"] and run.study.folder.manifest.options.trials == 1
