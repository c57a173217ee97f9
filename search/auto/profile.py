"""What `auto` needs to know of the data."""

from dataclasses import dataclass
from statistics import fmean, median

from qa_models.data.questions import Questions
from qa_models.data.scripts import count_words
from qa_models.scoring.rules import OFFICIAL, rules_for

SAMPLE = 500  # questions
ENGLISH_SHARE = 0.8  # of the questions
TOKENS_PER_WORD = 1.35
NEW_TOKENS_PER_WINDOW = 290  # of 384, beside the question and the overlap with the last window
LONG = 3  # windows for each question


@dataclass(frozen=True)
class DataProfile:
    train: int  # questions in each split
    dev: int
    test: int
    is_english: bool
    median_words: float  # in a context
    windows: float  # for each question, on average
    unanswerable_share: float

    @property
    def has_long_contexts(self) -> bool:
        return self.windows > LONG

    @property
    def sentence(self) -> str:
        language = "in English" if self.is_english else "not all in English"
        return (
            f"Data: {self.train:,} training questions, {language}, on passages of about {self.median_words:,.0f} "
            f"words; {self.unanswerable_share:.0%} have no answer."
        )


def profile_of(train: Questions, sizes: dict[str, int]) -> DataProfile:
    sample = train.sample(SAMPLE)
    words_in = {context: count_words(context) for context in sample.contexts}
    words = [words_in[question.context] for question in sample]
    return DataProfile(
        train=sizes["train"],
        dev=sizes["dev"],
        test=sizes["test"],
        is_english=fmean(rule is OFFICIAL for rule in rules_for(sample)) >= ENGLISH_SHARE,
        median_words=median(words),
        windows=fmean(max(1, TOKENS_PER_WORD * count / NEW_TOKENS_PER_WINDOW) for count in words),
        unanswerable_share=fmean(not question.answers for question in train),
    )
