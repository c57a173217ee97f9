"""Whole searches in one process, with faults at every step."""

import errno
import json
import random
from pathlib import Path

import optuna
import pytest
from safetensors.torch import load_file

import search
from qa_models.data.splits import DataSource
from qa_models.errors import InputError
from qa_models.training.loop import Trainer
from search.engine.worker import Worker
from search.errors import SearchFailed
from search.results.verdict import write_verdict
from search.space.points import Space
from search.store import study as study_module
from search.store.definition import define_search, refuse_changes, update_search
from search.store.run_folder import Options, RunFolder
from search.strategy.sampler import Sampler
from tests.toy_search import read_trace


def outcome(trials):
    timeless = ("seconds", "elapsed", "questions_per_second")
    return [(t.params, t.state, [{k: v for k, v in r.items() if k not in timeless} for r in t.results]) for t in trials]


def test_a_promoted_trial_equals_its_recipe_trained_alone_and_leftovers_are_deleted(inline, tmp_path):
    run = inline(trials=9, seeds=2).finish()
    write_verdict(run.study, 1.0)
    verdict = json.loads((run.path / "verdict.json").read_text())
    assert len(run.trials[verdict["winner"]].results) == 2 and verdict["seeds"] == 2
    data = {split: run.path / f"data/{split}.json" for split in ("train", "dev", "test")}
    alone = search.train(run.path / "best/recipe.yaml", tmp_path / "alone", **data)
    assert alone == json.loads((run.path / "best/metrics.json").read_text())
    assert (tmp_path / "alone/model/model.safetensors").read_bytes() == (
        run.path / "best/model/model.safetensors"
    ).read_bytes()
    assert not list(run.path.rglob("checkpoint*"))
    assert len(list(run.path.glob("trials/*/model"))) < sum(trial.state == "completed" for trial in run.trials)
    with pytest.raises(InputError, match="--trust-code"):
        search.predict(run.path, question="Who?", context="Alana.")


def test_a_worker_that_still_holds_a_promoted_trial_gives_the_same_result_without_loading_it(inline, monkeypatch):
    loads, load = [], Trainer.load_checkpoint
    monkeypatch.setattr(Trainer, "load_checkpoint", lambda *arguments: loads.append(load(*arguments)))
    space = {"weight_average": 0}  # so that saving and scoring overlap
    warm, warm_loads = inline(space, trials=9).finish(), len(loads)
    monkeypatch.setattr(Worker, "paused", property(lambda _: None, lambda *_: None), raising=False)
    assert outcome(inline(space, trials=9).finish().trials) == outcome(warm.trials)
    assert warm_loads < len(loads) - warm_loads == sum(len(trial.results) - 1 for trial in warm.trials)


def test_after_a_search_the_same_process_trains_the_model_file_as_it_is_now(inline, tmp_path):
    run = inline(trials=1).finish()
    search.report(run.path)
    file = run.path.parent / "toy_model.py"
    file.write_text(file.read_text().replace("self.updates += 1", "self.updates += 100"))
    data = {split: run.path / f"data/{split}.json" for split in ("train", "dev", "test")}
    search.train(run.path / "trials/0/recipe.yaml", tmp_path / "alone", **data)
    assert (tmp_path / "alone/model/model.py").read_text() == file.read_text()
    assert load_file(tmp_path / "alone/model/model.safetensors")["updates"] == 1200


def test_a_crash_in_any_write_to_the_study_loses_and_changes_nothing(inline, monkeypatch):
    expected, run = outcome(inline(trials=6).finish().trials), inline(trials=6)
    append, rng, crashes = study_module._Journal.append_logs, random.Random(0), 0

    def torn(journal, logs):
        if rng.random() < 0.35:
            with journal.path.open("ab") as file:
                file.truncate(journal.size)
                file.write(b'{"op_code": 8, "wor')
            raise OSError(errno.ENOSPC, "No space left on device")
        append(journal, logs)

    monkeypatch.setattr(study_module._Journal, "append_logs", torn)
    while True:
        try:
            run.restart()
            run.finish()
            break
        except OSError:
            crashes += 1
    assert crashes > 10 and outcome(run.trials) == expected
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(run.path / "study.log")))
    states = [trial.state.name for trial in optuna.load_study(study_name=None, storage=storage).trials]
    assert states == [{"completed": "COMPLETE", "stopped": "PRUNED"}[trial.state] for trial in run.trials]


def test_a_full_disk_on_a_worker_stops_the_search_and_fails_no_trial(inline, monkeypatch):
    run = inline(trials=3)
    with monkeypatch.context() as patch:
        patch.setattr("qa_models.training.loop.save_file", lambda *_: Path("/dev/full").write_bytes(b"x"))
        with pytest.raises(SearchFailed, match="No space left"):
            run.finish()
    run.restart()
    assert not any(trial.bad for trial in run.finish().trials)


def test_extending_keeps_every_result(inline):
    run = inline(trials=3).finish()
    before = outcome(run.trials)
    update_search(RunFolder(run.path), {"trials": 7}, portable=False)
    run.restart()
    run.jobs.clear()
    assert outcome(run.finish().trials)[:3] == before and len(run.trials) == 7
    assert all(number >= 3 for kind, number, _ in run.jobs if kind == "train")


def test_a_warm_start_begins_at_the_earlier_best(inline):
    earlier = inline(trials=3).finish()
    manifest, _ = define_search(earlier.path.parent / "space.yaml", DataSource(), {}, Options(seed=1), earlier.path)
    _, first = Sampler(Space(manifest.space), "tpe", 1, manifest.earlier).propose([])
    assert first.params == max(earlier.trials, key=lambda trial: (len(trial.results), trial.metrics["f1_auc"])).params


def test_each_kind_of_fault_gets_its_own_treatment(inline, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "very-secret-value")
    space = {"fault": {"none": None, "error": None, "nan": None, "memory": {"trace": str(tmp_path / "trace")}}}
    run = inline(space | {"learning_rate": 0.01}).finish()
    by_fault = {trial.params["fault"]: trial for trial in run.trials}
    states = {"none": "completed", "error": "failed", "nan": "diverged", "memory": "completed"}
    assert {fault: trial.state for fault, trial in by_fault.items()} == states
    assert by_fault["error"].error == "ValueError: <b>no good</b> with <HF_TOKEN>"
    assert [number for _, number, _ in run.jobs].count(by_fault["error"].number) == 1
    assert [line["size"] for line in read_trace(tmp_path / "trace")] == [8] + [4] * 24
    assert not any(b"very-secret" in path.read_bytes() for path in run.path.rglob("*") if path.is_file())


def test_when_the_first_trials_fail_alike_the_search_stops(inline):
    run = inline({"fault": "error"}, trials=20)
    with pytest.raises(SearchFailed, match="first 3 trials all failed alike: ValueError"):
        run.finish()
    assert len(run.trials) == 3


def test_a_budget_too_small_for_one_training_is_refused(inline, monkeypatch):
    monkeypatch.setattr("search.engine.worker.TIMING_SECONDS", 0.1)
    run = inline({"epochs": 1000, "pause": 0.02}, budget=60.0)
    with pytest.raises(InputError, match="one training takes about"):
        run.finish()
    assert not run.trials


def test_trials_that_start_from_a_span_model_share_one(inline, encoders):
    words = dict.fromkeys(["word_vectors", "word_dim", "hidden_size", "char_cnn"])
    space = words | {
        "model": "transformer",
        "encoder": encoders["bert"],
        "verifier": "shared",
        "start": "span_model",
    }
    run = inline(space, trials=3).finish()
    assert [(trial.role, trial.needs) for trial in run.trials] == [("span_model", None)] + [("search", 0)] * 3
    assert run.jobs[0] == ("train", 0, 1.0) and not any(trial.bad for trial in run.trials)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("space.yaml", "epochs: 1", "epochs: 2", "epochs was 1, and is 2"),
        ("train.json", "Where", "Whence", "train data file has changed"),
        ("toy_model.py", "+= 1", "+= 2", "model file has changed"),
    ],
)
def test_resuming_on_changed_inputs_is_refused_but_on_absent_ones_is_not(file, old, new, message, inline):
    run = inline(trials=1)
    path = run.path.parent / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        search.resume(run.path)
    path.unlink()
    refuse_changes(run.study.folder.manifest)
    assert run.finish().trials[0].state == "completed"
