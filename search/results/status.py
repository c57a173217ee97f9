"""A search's state as plain data, readable at any time and from any machine."""

from typing import Any

from search.store.lease import driver_alive
from search.store.run_folder import HEARTBEAT, VERDICT
from search.store.study import Study
from search.strategy.ranking import standings
from search.strategy.trials import Trial


def read_status(study: Study) -> dict[str, Any]:
    """Also brings the progress of `study`'s running trials up to date."""
    folder = study.folder
    heartbeat = folder.read_json(HEARTBEAT)
    state = study.facts.get("state", "running")
    if state == "running" and not driver_alive(folder, heartbeat):
        state = "interrupted"
    for number, done in (heartbeat or {}).get("done", {}).items():
        if int(number) < len(study.trials) and study.trials[int(number)].state == "running":
            study.trials[int(number)].done = done
    ranked = [trial for trial in standings(study.trials) if trial.results and not trial.bad]
    return {
        "state": state,
        "error": study.facts.get("error"),
        "space": folder.manifest.space["name"],
        "data": folder.manifest.data,
        "elapsed": (heartbeat or {}).get("elapsed", 0.0),
        "best": _entry(ranked[0]) if ranked else None,
        "verdict": folder.read_json(VERDICT) if state == "finished" else None,
        "trials": [_entry(trial) for trial in study.trials if trial.role == "search"],
        "supporting_trials": [_entry(trial) for trial in study.trials if trial.role != "search"],
    }


def _entry(trial: Trial) -> dict[str, Any]:
    entry = {
        "number": trial.number,
        "state": trial.state,
        "params": trial.params,
        "metrics": trial.metrics,
        "trained": trial.done,
        "seconds": trial.seconds,
        "rungs": trial.results,
        "error": trial.error,
    }
    return entry if trial.role == "search" else entry | {"role": trial.role, "rerun_of": trial.rerun_of}


def trial_rows(study: Study) -> list[dict[str, Any]]:
    """One flat row for each trial, best first, and then the reruns and span models."""
    keys = dict.fromkeys(key for trial in study.trials for key in trial.params)
    return [
        {"number": t.number, "state": t.state, "role": t.role, "rerun_of": t.rerun_of, "trained": t.done}
        | {key: t.params.get(key) for key in keys}
        | {key: value for key, value in t.metrics.items() if key != "share"}
        | {"seconds": t.seconds, "weights": t.weights, "error": t.error}
        for t in standings(study.trials) + [t for t in study.trials if t.role != "search"]
    ]
