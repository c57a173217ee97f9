"""From what the user named to train, dev and test questions that share nothing."""

import logging
from dataclasses import dataclass
from pathlib import Path

from qa_models.data.columns import NO_HINTS, Hints
from qa_models.data.findings import Reading
from qa_models.data.formats import Data, as_path, data_name, named_splits
from qa_models.data.generated import generate
from qa_models.data.groups import split
from qa_models.data.hub_sets import open_dataset, read_splits
from qa_models.data.leaks import apart_from_test, refuse_shared_questions
from qa_models.data.questions import Questions
from qa_models.data.reading import read_several
from qa_models.errors import InputError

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
    """Files or data in memory, or the name of a Hub data set."""

    train: Data | None = None
    dev: Data | None = None
    test: Data | None = None
    dataset: str | None = None
    hints: Hints = NO_HINTS

    def __post_init__(self) -> None:
        if self.dataset and self.given:
            raise InputError("give either --dataset or --train, --dev and --test, not both")
        if self.given and "train" not in self.given:
            raise InputError(f"--{next(iter(self.given))} needs --train as well")

    @property
    def given(self) -> dict[str, Data]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {part: data for part, data in named.items() if not (data is None or isinstance(data, str) and not data)}

    @property
    def files(self) -> dict[str, str]:
        """The splits that are files or folders."""
        return {part: data_name(data) for part, data in self.given.items() if as_path(data)}

    def __str__(self) -> str:
        if self.dataset == GENERATED:
            return "generated data (invented facts from templates)"
        return ", ".join(Path(data_name(data)).name for data in self.given.values()) or self.dataset or SQUAD


@dataclass(frozen=True)
class Splits:
    train: Questions
    dev: Questions
    test: Questions  # may be empty for a single training

    def named(self) -> dict[str, Questions]:
        return {"train": self.train, "dev": self.dev, "test": self.test}


def held_out_share(count: int) -> float:
    """The share of `count` questions that goes to dev, and again to test.

    A thousand questions give an F1 to within about three points, so a small set gives up to a fifth to come
    near that. A larger one gives a tenth, but no more than ten thousand, which is ample.
    """
    wanted = min(max(count / 10, 1_000), 10_000)
    return min(wanted / count, 0.2)


def load_splits(source: DataSource, need_test: bool) -> Splits:
    """Read and check the data. Held-out questions that were not given are split off.

    Each split is in the order in which `write_squad` writes it, so a run's copy of it reads back the same.
    """
    if source.dataset == GENERATED:
        return Splits(generate(4000, seed=0), generate(800, seed=1), generate(800, seed=2))
    readings = _read(source)
    for reading in readings.values():
        for note in reading.notes():
            log.warning(note)
    passages_shared = len(readings) > 1 and refuse_shared_questions(list(readings.values()))
    train, dev, test = _fill_in(readings, need_test)
    if passages_shared:
        train, dev = apart_from_test(train, dev, test, str(source))
    for part, questions in (("training", train), ("dev", dev)):
        if not any(question.answers for question in questions):
            raise InputError(f"{source}: none of the {len(questions):,} {part} questions has an answer")
    return Splits(train.grouped(), dev.grouped(), test.grouped())


def _read(source: DataSource) -> dict[str, Reading]:
    given = source.given
    if not given:
        return read_splits(open_dataset(source.dataset or SQUAD), source.dataset or SQUAD, source.hints)
    if len(given) == 1 and (parts := named_splits(source.train)):
        return read_splits(parts, data_name(source.train), source.hints)
    named = [(source.files.get(part, f"the {part} data"), data) for part, data in given.items()]
    return dict(zip(given, read_several(named, source.hints), strict=True))


def _fill_in(readings: dict[str, Reading], need_test: bool) -> tuple[Questions, Questions, Questions]:
    """Train, dev and test, of which those that were not given are split off."""
    name, train = readings["train"].name, readings["train"].questions
    dev, test = (readings[part].questions if part in readings else Questions([]) for part in ("dev", "test"))
    share = held_out_share(len(train))
    if not dev and not test:
        train, dev, test = split(train, [1 - 2 * share, share, share], name)
    elif not dev:
        train, dev = split(train, [1 - share, share], name)
    elif not test and len(dev) == SQUAD_DEV_SIZE and {q.title for q in dev} > PAPERS_DEV_ARTICLES:
        test = Questions([q for q in dev if q.title not in PAPERS_DEV_ARTICLES])
        dev = Questions([q for q in dev if q.title in PAPERS_DEV_ARTICLES])
    elif not test and need_test:
        dev, test = split(dev, [0.5, 0.5], readings["dev"].name)
    return train, dev, test
