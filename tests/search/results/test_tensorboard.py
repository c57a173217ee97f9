"""What a real TensorBoard shows of a search."""

import json
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import expect

from search.engine.callbacks import SearchInfo
from search.engine.jobs import Report
from search.results.commands import TENSORBOARD_LINK, TENSORBOARD_PORT
from search.results.tensorboard import TensorBoard, run_name
from search.store.storage import ObjectStorage, Storage
from search.strategy.objective import Objective
from search.strategy.trials import Trial
from tests.search.space.test_space import space
from tests.toy_search import wait_for

STATUSES = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE", "STATUS_RUNNING"]


class Server:
    def __init__(self, port):
        self.port = port

    def get(self, path, body=None):
        url, text = f"http://127.0.0.1:{self.port}/data/{path}", {"Content-Type": "text/plain"}
        with suppress(OSError):
            return json.load(
                urllib.request.urlopen(urllib.request.Request(url, body and json.dumps(body).encode(), text))
            )

    def rows(self):
        found = self.get("plugin/hparams/session_groups", {"allowedStatuses": STATUSES, "sliceSize": 99})
        return (found or {}).get("sessionGroups", [])


@contextmanager
def serving(folder, *flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--logdir", folder, "--host", "127.0.0.1", "--port", str(port), "--reload_interval", "1"]
    process = subprocess.Popen([sys.executable, "-m", "tensorboard.main", *options, *flags], stderr=subprocess.DEVNULL)
    try:
        yield Server(port)
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(scope="module")
def server(run):
    with serving(run.path) as started:
        wait_for(lambda: len(started.get("runs") or []) == len(run.trials) + 1, 60, every=0.5)
        yield started


def test_hparams_shows_every_trial_column_and_status(run, server):
    experiment = server.get("plugin/hparams/experiment", {"experimentName": ""})
    columns = {info["name"]: info.get("domainDiscrete") for info in experiment["hparamInfos"]}
    assert columns.keys() == {"state", "optimizer", "weight_decay", "fault", "label"}
    assert (columns["optimizer"], columns["fault"]) == (["adadelta", "adam"], ["-", "error", "none"])
    assert {trial.state for trial in run.trials} == {"completed", "stopped", "failed"}
    for trial, group in zip(run.trials, server.rows(), strict=True):
        assert group["hparams"] == {"fault": "-", "state": trial.state} | trial.params
        assert group["sessions"][0]["status"] == ("STATUS_FAILURE" if trial.bad else "STATUS_SUCCESS")
        metrics = {value["name"]["tag"]: value["value"] for value in group["metricValues"]}
        assert metrics.get("dev/f1_auc") == pytest.approx(trial.metrics.get("f1_auc"), abs=1e-4)


def test_curves_run_on_across_a_pause_and_samples_stay_text(run, server):
    number = next(trial.number for trial in run.trials if trial.state == "completed")
    name = urllib.parse.quote(next(name for name in server.get("runs") if name.startswith(f"curves/{number:03}")))
    assert [step for _, step, _ in server.get(f"plugin/scalars/scalars?run={name}&tag=loss/span")] == [
        32,
        96,
    ]
    text = server.get(f"plugin/text/text?run={name}&tag=predictions")[0]["text"]
    assert "<table>" in text and "img src" in text and not any(tag in text for tag in ("<img", "<a", "<strong"))


def test_in_a_browser_the_link_is_unsmoothed_and_text_filters(run, server, browser):
    page = browser.new_page(viewport={"width": 1600, "height": 1200})
    page.goto(TENSORBOARD_LINK.replace(f"localhost:{TENSORBOARD_PORT}", f"127.0.0.1:{server.port}"))
    expect(page.locator(".scalars-smoothing input.slider-input")).to_have_value("0", timeout=30_000)
    page.get_by_role("tab", name="scalars").click()
    expect(page.locator("tf-smoothing-input paper-input input").last).to_have_value("0", timeout=30_000)
    page.get_by_role("tab", name="hparams").click()
    rows = page.locator("tf-hparams-table-view vaadin-grid-cell-content:visible", has_text="stopped")
    expect(rows.first).to_be_visible(timeout=30_000)
    page.locator("tf-hparams-query-pane paper-checkbox", has_text="stopped").click()
    expect(rows).to_have_count(0, timeout=30_000)
    page.close()


@pytest.mark.parametrize("remote", [False, True])
def test_the_state_changes_while_tensorboard_runs_and_across_a_resume(tmp_path, monkeypatch, remote):
    """Object storage is read by the slower of TensorBoard's two loaders."""
    monkeypatch.setattr("search.results.tensorboard.PUBLISH_SECONDS", 0)
    trial = Trial(0, {"optimizer": "adam", "hidden_size": 16, "dropout": 0.1, "learning_rate": 0.01})

    def start(folder):
        board = TensorBoard(ObjectStorage(folder.as_uri()) if remote else Storage(str(folder)), space("demo"))
        board.on_search_start(SearchInfo(str(folder), "", Objective(), [trial]))
        if remote:  # Unlike a bucket, a disk needs its folders made first.
            for ending in ("", ".stopped", ".completed"):
                (folder / f"curves/{run_name(trial)}{ending}").mkdir(parents=True, exist_ok=True)
        return board

    def shows(state, steps):
        board.on_tick(None)
        rows = {row["hparams"]["state"]: row for row in server.rows()}
        if state not in rows or len(rows) > 1:
            return False
        name = urllib.parse.quote(rows[state]["sessions"][0]["name"])
        return [step for _, step, _ in server.get(f"plugin/scalars/scalars?run={name}&tag=loss") or []] == steps

    board = start(tmp_path)
    board.on_report(trial, Report(curves={"loss": 2.0}, questions_seen=1))
    with serving(tmp_path, "--load_fast", "false" if remote else "auto") as server:
        wait_for(lambda: shows("unfinished", [1]), 60)
        trial.state = "stopped"
        board.on_trial_end(trial)
        wait_for(lambda: shows("stopped", [1]), 60)
        board, trial.state = start(tmp_path), "running"
        board.on_report(trial, Report(curves={"loss": 1.0}, questions_seen=2))
        trial.state = "completed"
        board.on_trial_end(trial)
        wait_for(lambda: shows("completed", [1, 2]), 60)
