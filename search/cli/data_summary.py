"""What `qasearch check` prints."""

from typing import Any

from qa_models.errors import some
from search.cli.console import say


def show(summary: dict[str, Any]) -> None:
    say(f"{summary['questions']:,} questions on {summary['contexts']:,} contexts in {summary['articles']:,} articles")
    say(f"{summary['unanswerable']:,} unanswerable ({summary['unanswerable_share']:.1%})")
    for part in ("context", "question", "answer"):
        say(f"Words in each {part}: " + ", ".join(f"{name} {n:,}" for name, n in summary[f"{part}_words"].items()))
    say(f"Repairs: {summary['moved_offsets']:,} offsets moved, {summary['generated_ids']:,} ids generated")
    lost, repeated = summary["answers_not_in_context"], summary["repeated_questions"]
    if lost:
        say(f"Problem: {len(lost):,} answers are not in their context (scored, not trained on): {some(lost, 100)}")
    if repeated:
        say(f"Problem: {repeated:,} questions repeat an earlier one on the same context")
    if not (lost or repeated):
        say("No problems")
