"""The trials as data for other programs."""

import csv

import optuna_dashboard
from werkzeug.test import Client

import search
from tests.search.results.conftest import FORMULA
from tests.toy_search import MARKUP


def test_trials_as_csv_frame_and_study(run):
    with (run.path / "trials.csv").open(encoding="utf-8-sig") as file:
        assert {row["label"] for row in csv.DictReader(file)} == {MARKUP, f"'{FORMULA}"}
    frame = search.trials_frame(run.path)
    assert set(frame["label"]) == {MARKUP, FORMULA} and frame["number"][0] == search.status(run.path)["best"]["number"]
    study = search.open_study(run.path)
    assert (study.best_trial.number, study.best_value) == (frame["number"][0], frame["f1_auc"][0])
    storage = optuna_dashboard._storage_url.get_storage(str(run.path / "study.log"))
    assert len(Client(optuna_dashboard.wsgi(storage)).get("/api/studies/0").json["trials"]) == 8
