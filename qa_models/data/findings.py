"""What reading some data gave: its questions, and what had to be done to get them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from qa_models.data.questions import Questions
from qa_models.errors import some
from qa_models.files.text import WINDOWS_1252


@dataclass
class Reading:
    name: str
    questions: Questions = field(default_factory=lambda: Questions([]))
    encoding: str | None = None  # of a text file
    unused_columns: list[str] = field(default_factory=list)
    absent_columns: dict[str, str] = field(default_factory=dict)  # that the user named, each with its message
    moved_offsets: int = 0
    generated_ids: int = 0
    # The rest name questions by id.
    respelled: list[str] = field(default_factory=list)  # an answer took its context's spelling
    merged: list[str] = field(default_factory=list)  # a row was one more for an earlier question
    renamed: list[str] = field(default_factory=list)  # another question had the id first
    lost_answers: list[str] = field(default_factory=list)  # no answer is in the context
    left_out: dict[str, str] = field(default_factory=dict)  # with the cause
    columns: list[dict[str, Any]] = field(default_factory=list)  # of each question's row, when labels are not read

    def repairs(self) -> list[str]:
        """The questions that were put right without loss, in words."""
        counted = [
            (self.respelled, "answers took their context's case or spacing"),
            (self.merged, "rows repeat a question, and were merged with its first row"),
            (self.renamed, "questions had the id of another, and were renamed"),
        ]
        return [f"{len(ids):,} {what}: {some(ids)}" for ids, what in counted if ids]

    def problems(self, limit: int = 20) -> list[str]:
        """What cannot be used, in words, with up to `limit` ids for each cause."""
        by_cause = defaultdict(list)
        for key, cause in self.left_out.items():
            by_cause[cause].append(key)
        problems = [f"left out {len(ids):,} where {cause}: {some(ids, limit)}" for cause, ids in by_cause.items()]
        if self.lost_answers:
            problems.append(
                f"{len(self.lost_answers):,} answers are not in their context, "
                f"and are scored but not trained on: {some(self.lost_answers, limit)}"
            )
        return problems

    def notes(self) -> list[str]:
        """All that a user should hear before the questions are used."""
        notes = ["read as Windows-1252, since it is not UTF-8"] if self.encoding == WINDOWS_1252 else []
        if self.unused_columns:
            notes.append(f"columns not used: {some(self.unused_columns, 20)}")
        if self.moved_offsets:
            notes.append(f"moved {self.moved_offsets:,} answer offsets to where their text is")
        return [f"{self.name}: {note}" for note in (*notes, *self.repairs(), *self.problems())]
