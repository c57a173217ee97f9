"""What people see of a search with conditional settings, a failed trial and markup everywhere."""

import csv
import json
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress

import optuna_dashboard
import pytest
from playwright.sync_api import sync_playwright
from werkzeug.test import Client

import search
from search.results.analysis import effects
from search.strategy.trials import Result, Trial
from tests.search.inline import Search
from tests.search.space.test_space import space
from tests.toy_search import MARKUP, wait_for

FORMULA = "=1+1"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    optimizer = {"adam": {"weight_decay": [0.1, 0.2]}, "adadelta": {"fault": ["none", "error"]}}
    settings = {"optimizer": optimizer, "label": [MARKUP, FORMULA], "learning_rate": 0.05}
    return Search(tmp_path_factory.mktemp("search"), settings).run(sampler="grid")


@pytest.fixture(scope="module")
def tensorboard(run):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "tensorboard.main",
        "--logdir",
        run.path,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    server = subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def get(path, body=None):
        url, text = f"http://127.0.0.1:{port}/data/{path}", {"Content-Type": "text/plain"}
        with suppress(OSError):
            return json.load(
                urllib.request.urlopen(urllib.request.Request(url, body and json.dumps(body).encode(), text))
            )

    try:
        wait_for(lambda: len(get("runs") or []) == len(run.trials) + 1, 60, every=0.5)
        yield get
    finally:
        server.terminate()
        server.wait()


def test_hparams_shows_every_trial_column_and_status(run, tensorboard):
    experiment = tensorboard("plugin/hparams/experiment", {"experimentName": ""})
    assert {info["name"] for info in experiment["hparamInfos"]} == {
        "optimizer",
        "weight_decay",
        "fault",
        "label",
    }
    statuses = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE", "STATUS_RUNNING"]
    groups = tensorboard("plugin/hparams/session_groups", {"allowedStatuses": statuses, "sliceSize": 99})[
        "sessionGroups"
    ]
    assert {trial.state for trial in run.trials} == {"completed", "stopped", "failed"}
    for trial, group in zip(run.trials, groups, strict=True):
        assert group["hparams"] == {"fault": "-"} | trial.params
        assert group["sessions"][0]["status"] == ("STATUS_FAILURE" if trial.bad else "STATUS_SUCCESS")
        metrics = {value["name"]["tag"]: value["value"] for value in group["metricValues"]}
        assert metrics.get("dev/f1_auc") == pytest.approx(trial.metrics.get("f1_auc"), abs=1e-4)


def test_curves_run_on_across_a_pause_and_samples_stay_text(run, tensorboard):
    number = next(trial.number for trial in run.trials if trial.state == "completed")
    name = urllib.parse.quote(next(name for name in tensorboard("runs") if name.startswith(f"curves/{number:03}")))
    assert [step for _, step, _ in tensorboard(f"plugin/scalars/scalars?run={name}&tag=loss/span")] == [
        32,
        96,
    ]
    text = tensorboard(f"plugin/text/text?run={name}&tag=predictions")[0]["text"]
    assert "<table>" in text and "img src" in text and not any(tag in text for tag in ("<img", "<a", "<strong"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_report_loads_offline_sorts_and_keeps_markup_as_text(run):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, problems, requests = browser.new_page(), [], []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto((run.path / "report.html").as_uri())
        page.wait_for_selector("#thresholds .main-svg")
        assert page.locator(".chart").count() == page.locator(".js-plotly-plot").count() == 10
        page.click("#leaderboard th:nth-child(2)")
        assert page.locator("#leaderboard td:nth-child(2)").all_inner_texts() == list("76543210")
        assert MARKUP in page.locator(".example").first.text_content() and MARKUP in page.inner_text("#leaderboard")
        assert page.locator("img, a").count() == 0 and page.evaluate("window.hacked") is None
        assert "no better than that" in page.inner_text(".verdict")
        browser.close()
    assert not problems and requests == [(run.path / "report.html").as_uri()]


def test_trials_as_csv_frame_and_study(run):
    with (run.path / "trials.csv").open(encoding="utf-8-sig") as file:
        assert {row["label"] for row in csv.DictReader(file)} == {MARKUP, f"'{FORMULA}"}
    frame = search.trials_frame(run.path)
    assert set(frame["label"]) == {MARKUP, FORMULA} and frame["number"][0] == search.status(run.path)["best"]["number"]
    study = search.open_study(run.path)
    assert (study.best_trial.number, study.best_value) == (frame["number"][0], frame["f1_auc"][0])
    storage = optuna_dashboard._storage_url.get_storage(str(run.path / "study.log"))
    assert len(Client(optuna_dashboard.wsgi(storage)).get("/api/studies/0").json["trials"]) == 8


def test_what_mattered_is_told_apart_from_noise():
    demo, trials = space("demo"), []
    for n in range(40):
        params = {
            "optimizer": ["adam", "adadelta"][n % 2],
            "hidden_size": [32, 48][n // 2 % 2],
            "dropout": n / 400,
        }
        params["learning_rate"] = [0.01, 1.0][n % 2]
        trials.append(Trial(n, params, results=[Result(1.0, 30 * (n % 2 == 0) + n * 7 % 5, 0)]))
    found = {effect.dimension.name: effect for effect in effects(demo, trials, 0, trials[0])}
    assert found["optimizer"].importance > 0.9 and found["dropout"].importance < 0.1
    assert (
        "adam (20 trials) leads adadelta (20 trials) by 30.0 on average, which is more than"
        in found["optimizer"].notes[0]
    )
    assert "within the noise" in found["hidden_size"].notes[0] and "low edge" in found["dropout"].notes[0]
    assert all("Too few" in effect.notes[0] for effect in effects(demo, trials[:4], 0, None))
