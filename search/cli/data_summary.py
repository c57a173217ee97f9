"""What `qasearch check` prints."""

from typing import Any

from qa_models.errors import some
from search.cli.console import say


def show(summary: dict[str, Any]) -> None:
    articles = f" in {summary['articles']:,} articles" if summary["articles"] else ""
    say(f"{summary['questions']:,} questions on {summary['contexts']:,} contexts{articles}")
    say(f"{summary['unanswerable']:,} unanswerable ({summary['unanswerable_share']:.1%})")
    for part in ("context", "question", "answer"):
        lengths = ", ".join(f"{name} {n:,}" for name, n in summary[f"{part}_words"].items())
        say(f"{summary['length_unit'].capitalize()} in each {part}: {lengths}")
    say(summary["scoring"])
    if encoding := summary["encoding"]:
        say(f"Encoding: {encoding.upper() if encoding.startswith('utf') else encoding.capitalize()}")
    if summary["unused_columns"]:
        say(f"Columns not used: {some(summary['unused_columns'], 40)}")
    say(f"Repairs: {summary['moved_offsets']:,} offsets moved, {summary['generated_ids']:,} ids generated")
    for repair in summary["repairs"]:
        say(f"Repair: {repair}")
    for problem in summary["problems"]:
        say(f"Problem: {problem}")
    if not summary["problems"]:
        say("No problems")
