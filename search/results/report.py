"""The report: one HTML file that needs no network, and the trials as CSV beside it."""

import csv
import io
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from qa_models.files.spreadsheets import as_cell
from search.results import analysis, charts, sentences
from search.results.error_analysis import Errors, analyse
from search.results.papers import papers_table
from search.results.status import read_status, trial_rows
from search.space.points import Space
from search.store.run_folder import REPORT
from search.store.study import Study
from search.strategy.durations import show_duration
from search.strategy.ranking import rung_order, standings
from search.strategy.trials import Trial
from search.strategy.verdict import Verdict

TRIALS_CSV = "trials.csv"


def write_report(study: Study, verdict: Verdict | None = None) -> Path:
    """The driver gives the `verdict`, since it writes the report just before it records that it has finished."""
    folder, status = study.folder, read_status(study)
    if verdict:
        status.state, status.verdict = "finished", verdict
    ranked, best = standings(study.trials), status.best
    rung = analysis.comparison_rung(ranked)
    alike = rung_order(ranked, rung)
    with folder.own_code():
        effects = analysis.effects(Space(folder.manifest.space), ranked, rung, best)
    errors = _errors(study, best)

    speeds = [trial.last.questions_seen / max(trial.times["training"], 1e-9) for trial in alike]
    figures = {
        "curves": charts.learning_curves(ranked, best),
        "compute": charts.best_by_compute(study.trials),
        "size": charts.quality_against(alike, rung, [trial.weights for trial in alike], "trained weights"),
        "speed": charts.quality_against(alike, rung, speeds, "training questions per second"),
    } | {f"effect-{n}": charts.effect_chart(effect) for n, effect in enumerate(effects)}
    if errors:
        figures |= {"lengths": charts.answer_lengths(errors), "thresholds": charts.by_threshold(errors)}

    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    pages.filters |= {"value": sentences.value_text, "duration": show_duration}
    page = pages.get_template("report.html.jinja").render(
        status=status,
        sizes=folder.manifest.sizes,
        verdict=sentences.verdict_lines(status.verdict) if status.verdict else None,
        retrain=sentences.retrain_command(
            "DIR" if "://" in folder.uri else folder.uri, study.facts.threads or 1, study.objective.metric
        ),
        papers=papers_table(folder.manifest, study.trials),
        trials=ranked,
        best=best,
        keys=list(dict.fromkeys(key for trial in study.trials for key in trial.params)),
        alike=alike,
        share=alike[0].results[rung].share if alike else None,
        effects=effects,
        errors=errors,
        figures=figures,
        plotly=get_plotlyjs(),
    )
    folder.storage.write_text(REPORT, page)
    folder.storage.write_text(TRIALS_CSV, _as_csv(trial_rows(study)))
    return folder.storage.local / REPORT


def _errors(study: Study, best: Trial | None) -> Errors | None:
    if best is None or best.state != "completed":
        return None
    dev = study.folder.questions("dev").sample(best.settings.get("max_dev_questions"))
    candidates = study.folder.candidates(best.number, "dev")
    return analyse(dev, candidates) if candidates else None


def _as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: as_cell(value) for key, value in row.items()} for row in rows)
    return "\ufeff" + text.getvalue()  # By this mark, spreadsheets know UTF-8.
