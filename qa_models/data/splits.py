"""From what the user named to train, dev and test questions that share nothing."""

import logging
import random
from collections import Counter
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path

from qa_models.data.formats import record_rows
from qa_models.data.generated import generate
from qa_models.data.questions import Questions
from qa_models.data.reading import Reading, read_file, read_rows
from qa_models.errors import InputError, some

log = logging.getLogger("qasearch")

GENERATED = "generated"
SQUAD = "rajpurkar/squad_v2"
SQUAD_DEV_SIZE = 11_873
PAPERS_DEV_ARTICLES = frozenset(
    [
        "1973_oil_crisis",
        "Computational_complexity_theory",
        "European_Union_law",
        "Force",
        "French_and_Indian_War",
        "Harvard_University",
        "Huguenot",
        "Immune_system",
        "Imperialism",
        "Islamism",
        "Normans",
        "Packet_switching",
        "Scottish_Parliament",
        "Steam_engine",
        "Warsaw",
        "Yuan_dynasty",
    ]
)


@dataclass(frozen=True)
class DataSource:
    """Files, or the name of a Hub data set."""

    train: str | None = None
    dev: str | None = None
    test: str | None = None
    dataset: str | None = None

    def __post_init__(self) -> None:
        if self.dataset and self.files:
            raise InputError("give either --dataset or --train, --dev and --test, not both")
        if self.files and not self.train:
            raise InputError(f"--{next(iter(self.files))} needs --train as well")

    @property
    def files(self) -> dict[str, str]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: path for split, path in named.items() if path}

    def __str__(self) -> str:
        if self.dataset == GENERATED:
            return "generated data (invented facts from templates)"
        return ", ".join(Path(path).name for path in self.files.values()) or self.dataset or SQUAD


@dataclass(frozen=True)
class Splits:
    train: Questions
    dev: Questions
    test: Questions  # may be empty for a single training

    def named(self) -> dict[str, Questions]:
        return {"train": self.train, "dev": self.dev, "test": self.test}


def load_splits(source: DataSource, need_test: bool) -> Splits:
    """Read and check the data. Held-out questions that were not given are split off."""
    if source.dataset == GENERATED:
        return Splits(generate(4000, seed=0), generate(800, seed=1), generate(800, seed=2))
    if source.files:
        readings = {split: read_file(path) for split, path in source.files.items()}
    else:
        readings = read_hub(source.dataset or SQUAD)
    for note in chain.from_iterable(reading.notes() for reading in readings.values()):
        log.warning(note)
    for first, second in combinations(readings.values(), 2):
        _refuse_shared(first, second)

    name, train = readings["train"].name, readings["train"].questions
    dev, test = (readings[split].questions if split in readings else Questions([]) for split in ("dev", "test"))
    if not dev and not test:
        train, dev, test = split_by_article(train, [0.8, 0.1, 0.1], name)
    elif not dev:
        train, dev = split_by_article(train, [0.9, 0.1], name)
    elif not test and len(dev) == SQUAD_DEV_SIZE and {q.title for q in dev} > PAPERS_DEV_ARTICLES:
        test = Questions([q for q in dev if q.title not in PAPERS_DEV_ARTICLES])
        dev = Questions([q for q in dev if q.title in PAPERS_DEV_ARTICLES])
    elif not test and need_test:
        dev, test = split_by_article(dev, [0.5, 0.5], readings["dev"].name)
    for split, questions in (("training", train), ("dev", dev)):
        if not any(question.answers for question in questions):
            raise InputError(f"{source}: none of the {len(questions):,} {split} questions has an answer")
    return Splits(train, dev, test)


def read_hub(name: str) -> dict[str, Reading]:
    import datasets

    datasets.disable_progress_bars()
    try:
        parts = datasets.load_dataset(name)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot load the data set '{name}': {cause}. For local files use --train") from None
    if "train" not in parts:
        raise InputError(f"the data set '{name}' has no 'train' split, only {some(parts)}")
    readings = {}
    for split, part in (("train", "train"), ("dev", "dev"), ("dev", "validation"), ("test", "test")):
        if part in parts:
            records = chain.from_iterable(batch.to_pylist() for batch in parts[part].data.to_batches())
            reading = read_rows(record_rows(records, f"{name} ({part})"), f"{name} ({part})")
            # A Hub test split often has its labels withheld, which would read as all unanswerable.
            if split != "test" or any(question.answers for question in reading.questions):
                readings[split] = reading
    return readings


def _refuse_shared(first: Reading, second: Reading) -> None:
    def plain(text: str) -> int:
        return hash(" ".join(text.split()).casefold())

    contexts = {text: plain(text) for reading in (first, second) for text in reading.questions.contexts}
    held_out = {(contexts[q.context], plain(q.text)): q.id for q in second.questions}
    known = {context for context, _ in held_out}
    keys = ((contexts[q.context], plain(q.text)) for q in first.questions if contexts[q.context] in known)
    if shared := dict.fromkeys(held_out[key] for key in keys if key in held_out):
        raise InputError(
            f"{second.name}: {len(shared):,} questions are also in {first.name} (ids {some(shared)}), "
            "so scores on them would mislead; remove them from one of the two"
        )


def split_by_article(questions: Questions, shares: list[float], name: str) -> list[Questions]:
    """A seeded split that keeps articles whole, or contexts where articles are too few or uneven."""
    article: dict[str, str] = {}  # A context that stands under two titles stays with the first.
    for question in questions:
        article.setdefault(question.context, question.title or question.context)
    for group_of in (article, {context: context for context in article}):
        sizes = Counter(group_of[question.context] for question in questions)
        groups = sorted(sizes)
        random.Random(0).shuffle(groups)
        filled = [0] * len(shares)
        part_of: dict[str, int] = {}
        for group in groups:
            part = min(range(len(shares)), key=lambda n: (filled[n] + sizes[group] / 2) / shares[n])
            if len(groups) - len(part_of) <= filled.count(0):
                part = filled.index(0)
            part_of[group] = part
            filled[part] += sizes[group]
        if all(size >= share * len(questions) / 3 for size, share in zip(filled, shares, strict=True)):
            break
    if 0 in filled:
        raise InputError(
            f"{name}: has only {len(groups)} contexts, too few to split in {len(shares)}; "
            "add data, or give --dev and --test"
        )
    return [Questions([q for q in questions if part_of[group_of[q.context]] == n]) for n in range(len(shares))]
