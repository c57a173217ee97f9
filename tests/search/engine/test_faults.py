"""A trial's own fault ends that trial. A fault of the surroundings is waited out, and counts against no trial."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import search
from qa_models.errors import InputError, Unavailable
from qa_models.training.loop import Trainer
from search.engine.clock import Clock
from search.engine.outages import Outages
from search.engine.tasks import Task
from search.errors import SearchFailed
from tests.mock_hub import MockHub
from tests.search.engine.test_coordinator import WITHOUT_WORDS
from tests.search.inline import outcome
from tests.toy_search import read_trace


def transformer(encoder, **more):
    return WITHOUT_WORDS | {"model": "transformer", "encoder": encoder} | more


def test_each_fault_of_a_trial_gets_its_own_treatment(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "very-secret-value")
    faults = dict.fromkeys(["none", "error", "nan", "refuse"]) | {"memory": {"trace": str(tmp_path / "trace")}}
    run = toy({"fault": faults, "learning_rate": 0.01}).run()
    by_fault = {trial.params["fault"]: trial for trial in run.trials}
    states = {"none": "completed", "error": "failed", "nan": "diverged", "refuse": "failed", "memory": "completed"}
    assert {fault: trial.state for fault, trial in by_fault.items()} == states
    assert by_fault["error"].error == "ValueError: <b>no good</b> with <HF_TOKEN>"
    assert "misbehave" in (run.path / f"trials/{by_fault['error'].number}/error.txt").read_text()
    assert [number for number, _ in run.jobs].count(by_fault["error"].number) == 1
    assert [line["size"] for line in read_trace(tmp_path / "trace")] == [8] + [4] * 24
    assert not any(b"very-secret" in path.read_bytes() for path in run.path.rglob("*") if path.is_file())


def test_when_the_first_trials_fail_alike_the_search_stops(toy):
    run = toy({"fault": "error"})
    with pytest.raises(SearchFailed, match="first 3 trials all failed alike: ValueError"):
        run.run(trials=20)
    assert len(run.trials) == 3 and run.status["state"] == "failed"


def test_what_can_be_known_at_the_start_is_refused_before_any_trial(toy, encoders, tmp_path):
    weightless = shutil.copytree(
        encoders["bert"], tmp_path / "weightless", ignore=shutil.ignore_patterns("*.safetensors")
    )
    for space, message in (
        (transformer(encoders["bert"], max_length=[128, 256, 384, 512, 768]), "max_length: 768 is over the 512"),
        (transformer([encoders["bert"], str(weightless)]), "weightless"),
    ):
        run = toy(space)
        with pytest.raises(InputError, match=message):
            run.run(trials=9)
        assert not run.jobs


def test_in_a_search_that_was_never_checked_a_bad_setting_fails_only_its_trial(toy, encoders, monkeypatch):
    run = toy(transformer(encoders["bert"], max_length=[128, 256, 768], learning_rate=0.01))
    with monkeypatch.context() as patch:
        patch.setattr(Task, "_check", Task._warm_up)
        patch.setattr(Task, "_blame_surroundings", lambda _: None)
        run.run_until(len, trials=3)
    study = run.study
    study.facts.checked = False  # as in format 1
    study.save_facts()
    failed = [trial.params for trial in run.resume().trials if trial.bad]
    assert failed == [{"max_length": 768}] and run.status["state"] == "finished"


@pytest.mark.parametrize(("fault", "message"), [("error", "ValueError: <b>no good"), ("nan", "no longer finite")])
def test_a_model_that_breaks_while_it_is_timed_shows_its_own_error(fault, message, toy, quick_timing):
    with pytest.raises(SearchFailed, match=message):
        toy({"fault": fault}).run(budget="1h")


def test_other_recipes_are_timed_in_place_of_one_that_breaks(toy, quick_timing):
    run = toy({"fault": ["nan", "error", "none"], "learning_rate": 0.01}).run(budget="1h")
    assert run.status["verdict"]["params"] == {"fault": "none"}


class Flaky(search.Callback):
    """Breaks something when the second trial starts, and mends it once the search has said that it is waiting."""

    def __init__(self, run, set_broken):
        self.run, self.set_broken, self.seen = run, set_broken, None

    def on_trial_start(self, trial):
        if trial.number == 1:
            self.set_broken(True)

    def on_tick(self, progress):
        if progress.waiting_for and (status := self.run.status)["waiting"]:
            self.seen = status
            self.set_broken(False)


@pytest.fixture
def quick_heartbeat(monkeypatch, short_pauses):
    monkeypatch.setattr("search.store.lease.BEAT_SECONDS", 0.05)
    monkeypatch.setattr("search.engine.timekeeper.TICK_SECONDS", 0.05)


def rode_out(run, flaky, cause):
    assert flaky.seen["state"] == "running" and cause in flaky.seen["waiting"]
    assert run.status["state"] == "finished" and not any(trial.bad for trial in run.trials)
    assert run.status["waiting"] is None and cause in run.status["outages"][-1]["cause"]


@pytest.mark.parametrize("mode", ["429", "503", "cut"])
def test_a_worker_rides_out_the_hub(mode, toy, encoders, tmp_path, monkeypatch, quick_heartbeat):
    with MockHub({"acme/tiny": encoders["bert"]}) as hub:
        hub.use(monkeypatch, tmp_path / "first worker")

        def set_broken(broken):
            hub.mode = mode if broken else "ok"
            if broken:
                hub.use(monkeypatch, tmp_path / "new worker")

        run = toy(transformer("acme/tiny"))
        run.run(trials=2, callbacks=[flaky := Flaky(run, set_broken)])
    rode_out(run, flaky, "acme/tiny")


def test_an_encoder_that_loaded_at_the_start_and_no_longer_does_fails_no_trial(
    toy, encoders, tmp_path, quick_heartbeat
):
    here, away = Path(shutil.copytree(encoders["bert"], tmp_path / "mounted")), tmp_path / "unmounted"
    run = toy(transformer(str(here)))
    run.run(
        trials=2, callbacks=[flaky := Flaky(run, lambda broken: here.rename(away) if broken else away.rename(here))]
    )
    rode_out(run, flaky, "mounted")


def test_a_full_cache_disk_is_waited_out(toy, tmp_path, monkeypatch, quick_heartbeat):
    def full(*_):
        raise OSError("1200 requested and 0 written")  # numpy's words, with no errno

    save, run = np.save, toy({"max_length": [32, 64]})
    monkeypatch.setenv("QASEARCH_CACHE", str(tmp_path / "cache"))
    run.run(
        trials=2,
        callbacks=[flaky := Flaky(run, lambda broken: monkeypatch.setattr(np, "save", full if broken else save))],
    )
    rode_out(run, flaky, "cache")


def test_a_checkpoint_that_cannot_be_written_yet_costs_no_training(toy, tmp_path, monkeypatch, quick_heartbeat):
    def full(*_):
        raise Unavailable("No space left on device")

    save, run = Trainer.save_checkpoint, toy({"trace": str(tmp_path / "trace")})
    flaky = Flaky(run, lambda broken: monkeypatch.setattr(Trainer, "save_checkpoint", full if broken else save))
    run.run(trials=3, callbacks=[flaky])
    rode_out(run, flaky, "No space")
    updates = [(line["rate"], line["update"]) for line in read_trace(tmp_path / "trace")]
    assert len(updates) == len(set(updates))


def test_an_outage_that_outlasts_our_patience_stops_the_search_and_fails_no_trial(toy, monkeypatch, short_pauses):
    expected, run = outcome(toy().run(trials=3).trials), toy()
    with monkeypatch.context() as patch:
        patch.setattr("search.engine.outages.PATIENCE_SECONDS", 0.3)
        patch.setattr(Trainer, "save_checkpoint", lambda *_: run.study.folder.storage.attempt(fill_a_disk))
        with pytest.raises(SearchFailed, match="gave up after waiting.*No space left"):
            run.run(trials=3)
    assert outcome(run.resume().trials) == expected


def fill_a_disk():
    Path("/dev/full").write_bytes(b"x")


@pytest.mark.parametrize("name", ["study.log", "checkpoint.safetensors"])
def test_the_driver_and_a_worker_ride_out_s3(name, toy, s3, short_pauses):
    expected, run, uploads = outcome(toy().run(trials=3).trials), toy(out=s3.uri), []

    def is_away(request):
        """From the end of one upload of this file, until the search has noticed."""
        if request["REQUEST_METHOD"] == "POST" and request["PATH_INFO"].endswith(name):
            uploads.append(request)
        return len(uploads) >= 6 and not any(line.startswith("Waiting") for line in run.log)

    s3.is_away = is_away
    assert outcome(run.run(trials=3).trials) == expected
    assert s3.uri in run.status["outages"][0]["cause"] and "simulated-secret" not in json.dumps(run.status)


def test_the_driver_waits_for_more_than_ten_minutes_with_the_budgets_clock_stopped(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("search.engine.outages.time.sleep", lambda seconds: now.append(now[-1] + seconds))

    def attempt():
        if now[-1] < 660:
            raise Unavailable("S3 is away")
        return "written"

    outages = Outages(Clock(lambda: now[-1]))
    assert outages.patiently(attempt, before_retry=lambda: None) == "written"
    assert outages.clock.elapsed == 0 and outages.history[0].seconds == pytest.approx(660, abs=15)
