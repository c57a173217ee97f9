"""The report's charts, as Plotly figures in plain JSON."""

import html
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from search.results.analysis import Effect
from search.results.error_analysis import Errors
from search.results.sentences import params_text, value_text
from search.strategy.objective import RUNG_SCORE
from search.strategy.trials import Trial

Figure = dict[str, Any]
BLUE, ORANGE, GREY, RED, GREEN = "#2563eb", "#d97706", "#94a3b8", "#dc2626", "#059669"
_COLOURS = {
    "stopped": GREY,
    "paused": GREY,
    "running": GREEN,
    "diverged": RED,
    "failed": RED,
    "completed": BLUE,
}


def _figure(traces: list[dict[str, Any]], x: str, y: str, x_axis: dict[str, Any] | None = None) -> Figure:
    grid = {"gridcolor": "#e8ecf1", "zeroline": False, "automargin": True}
    layout = {
        "xaxis": {"title": {"text": _literal(x)}} | grid | (x_axis or {}),
        "yaxis": {"title": {"text": y}} | grid,
        "margin": {"l": 50, "r": 10, "t": 10, "b": 45},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "showlegend": len(traces) > 1,
        "hovermode": "closest",
        "font": {"family": "system-ui, sans-serif"},
    }
    return {"data": traces, "layout": layout}


def _literal(text: str) -> str:
    """Plotly reads tags and links in its labels."""
    return html.escape(text, quote=False)


def _label(trial: Trial) -> str:
    return f"trial {trial.number}<br>" + "<br>".join(_literal(params_text({k: v})) for k, v in trial.params.items())


def learning_curves(trials: Sequence[Trial], best: Trial | None) -> Figure:
    """One trace for each state, broken between trials, so that a thousand of them stay quick."""
    groups = [
        (state, colour, [t for t in trials if t.state == state and t is not best]) for state, colour in _COLOURS.items()
    ]
    traces = []
    for name, colour, members in [*groups, ("best", ORANGE, [best] if best else [])]:
        points = [
            point
            for t in members
            for point in [
                *((100 * r.share, r.rung_score, _label(t)) for r in t.results),
                (None, None, ""),
            ]
        ]
        if any(t.results for t in members):
            x, y, text = zip(*points, strict=True)
            line = {"color": colour, "width": 3 if name == "best" else 1}
            traces.append({"x": x, "y": y, "text": text, "name": name, "mode": "lines+markers", "line": line})
    return _figure(traces, "percent of its training", f"dev {RUNG_SCORE}")


def best_by_compute(trials: Sequence[Trial]) -> Figure:
    """One line for each rung, since scores from different rungs do not compare."""
    events = []
    for trial in trials:
        before = [0.0, *(result.seconds for result in trial.results)]
        events += [
            (r.elapsed, r.seconds - b, r.share, r.rung_score) for r, b in zip(trial.results, before, strict=False)
        ]
    events.sort()
    spent = list(accumulate(seconds / 60 for _, seconds, _, _ in events))
    traces = []
    for share in sorted({event[2] for event in events}):
        points = [(minutes, event[3]) for minutes, event in zip(spent, events, strict=True) if event[2] == share]
        best = list(accumulate((score for _, score in points), max))
        x = [*(minutes for minutes, _ in points), spent[-1]]
        traces.append(
            {
                "x": x,
                "y": [*best, best[-1]],
                "name": f"at {share:.0%}",
                "mode": "lines",
                "line": {"shape": "hv"},
            }
        )
    return _figure(traces, "minutes of worker time", f"best dev {RUNG_SCORE} so far")


def quality_against(trials: Sequence[Trial], rung: int, values: Sequence[float], title: str) -> Figure:
    scores, colours = [trial.score(rung) for trial in trials], [_COLOURS[trial.state] for trial in trials]
    trace = {"x": values, "y": scores, "text": list(map(_label, trials)), "mode": "markers"}
    return _figure([trace | {"marker": {"color": colours, "size": 8}}], title, f"dev {RUNG_SCORE}")


def effect_chart(effect: Effect) -> Figure:
    dimension = effect.dimension
    x, axis = effect.values, {"type": "log" if dimension.log else "linear"}
    if dimension.options:
        x = [_literal(value_text(value)) for value in x]
        axis = {"type": "category", "categoryarray": [_literal(value_text(o)) for o in dimension.options]}  # type: ignore[dict-item]
    text, marker = (
        [f"trial {number}" for number in effect.numbers],
        {"color": BLUE, "opacity": 0.6, "size": 8},
    )
    trace = {"x": x, "y": effect.scores, "text": text, "mode": "markers", "marker": marker}
    return _figure([trace], dimension.name, f"dev {RUNG_SCORE}", axis)


def answer_lengths(errors: Errors) -> Figure:
    traces = []
    for name, lengths, colour in (
        ("gold", errors.gold_lengths, GREEN),
        ("best span", errors.predicted_lengths, BLUE),
    ):
        counts = Counter(min(length, 15) for length in lengths)
        traces.append(
            {
                "type": "bar",
                "x": list(counts),
                "y": list(counts.values()),
                "name": name,
                "marker": {"color": colour},
            }
        )
    return _figure(traces, "words in the answer (15 is 15 or more)", "answerable questions", {"dtick": 1})


def by_threshold(errors: Errors) -> Figure:
    curves = dict(errors.by_threshold)
    x = curves.pop("threshold")
    traces = [{"x": x, "y": y, "name": name, "mode": "lines"} for name, y in curves.items()]
    return _figure(traces, "abstain above this no-answer probability", "percent")
