"""Questions in memory, and as SQuAD JSON."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import xxhash

from qa_models.files.atomic import atomic


class Answer(NamedTuple):
    text: str
    start: int  # -1 when the text is nowhere in the context


class Question(NamedTuple):
    id: str
    text: str
    context: str
    answers: tuple[Answer, ...] = ()
    title: str = ""

    @property
    def located(self) -> Answer | None:
        """The answer to train on: the first that is in the context."""
        return next((answer for answer in self.answers if answer.start >= 0), None)


class Questions:
    """An ordered, unchanging set of questions."""

    def __init__(self, items: Sequence[Question]) -> None:
        self.items = items
        self._samples: dict[int, Questions] = {}

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Question]:
        return iter(self.items)

    def __getitem__(self, index: int) -> Question:
        return self.items[index]

    @cached_property
    def contexts(self) -> dict[str, int]:
        """Each distinct context, with its number."""
        return {text: n for n, text in enumerate(dict.fromkeys(q.context for q in self.items))}

    @cached_property
    def fingerprint(self) -> str:
        state = xxhash.xxh3_128()
        for context in self.contexts:
            state.update(f"{len(context)}:{context}".encode())
        for q in self.items:
            answers = [(len(text), start) for text, start in q.answers]
            lost = [text for text, start in q.answers if start < 0] or ""
            state.update(f"{q.id}\0{q.text}\0{self.contexts[q.context]}\0{answers}{lost}\0".encode())
        return state.hexdigest()

    def sample(self, size: int | None) -> "Questions":
        """At most `size` questions, in their order. A smaller sample is part of every larger one."""
        if size is None or size >= len(self):
            return self
        if size not in self._samples:
            order = list(range(len(self)))
            random.Random(0).shuffle(order)
            self._samples[size] = Questions([self.items[i] for i in sorted(order[:size])])
        return self._samples[size]

    def grouped(self) -> "Questions":
        """These questions with those of each context together, and the contexts of each article.

        Contexts and articles come in the order of their first question, so grouping twice changes nothing.
        """
        articles = self._articles().values()
        return Questions([question for article in articles for paragraph in article for question in paragraph])

    def _articles(self) -> dict[str, list[list[Question]]]:
        """The questions of each context, under the title of its first one."""
        paragraphs: dict[str, list[Question]] = defaultdict(list)
        for question in self.items:
            paragraphs[question.context].append(question)
        articles = defaultdict(list)
        for paragraph in paragraphs.values():
            articles[paragraph[0].title].append(paragraph)
        return articles

    @classmethod
    def read_written(cls, path: Path) -> "Questions":
        """Questions that `write_squad` wrote, which need no checking again."""
        return cls(
            [
                Question(
                    qa["id"],
                    qa["question"],
                    paragraph["context"],
                    tuple(Answer(answer["text"], answer["answer_start"]) for answer in qa["answers"]),
                    qa.get("title", article["title"]),
                )
                for article in json.loads(path.read_bytes())["data"]
                for paragraph in article["paragraphs"]
                for qa in paragraph["qas"]
            ]
        )

    def write_squad(self, path: Path, version: str = "v2.0") -> None:
        """Write SQuAD 2.0 JSON with each context once, which puts the questions in the order of `grouped`."""
        encode = json.JSONEncoder(ensure_ascii=False).encode
        with atomic(path) as draft, draft.open("w", encoding="utf-8") as out:
            out.write(f'{{"version": {json.dumps(version)}, "data": [')
            for n, (title, article) in enumerate(self._articles().items()):
                out.write(f'{"," if n else ""}\n{{"title": {json.dumps(title)}, "paragraphs": [')
                for m, questions in enumerate(article):
                    paragraph = {"context": questions[0].context, "qas": [_as_squad(q, title) for q in questions]}
                    out.write(("," if m else "") + "\n" + encode(paragraph))
                out.write("]}")
            out.write("]}\n")


def _as_squad(question: Question, article_title: str) -> dict[str, object]:
    entry: dict[str, object] = {
        "id": question.id,
        "question": question.text,
        "answers": [{"text": text, "answer_start": start} for text, start in question.answers],
        "is_impossible": not question.answers,
    }
    if question.title != article_title:  # Its context stands under several titles.
        entry["title"] = question.title
    return entry
