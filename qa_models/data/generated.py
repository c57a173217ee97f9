"""Generated questions about invented people, for the demo and the tests.

A context states a few facts about two people. To answer, a model has to match both the person and
the kind of fact; a question is unanswerable when its fact is stated of nobody, or of someone else.
"""

import random

from qa_models.data.questions import Answer, Question, Questions

_NAMES = [a + b for a in ("Al", "Bre", "Cor", "Dov", "Esk", "Fen") for b in ("ana", "io", "mir", "wyn")]
_TOWNS = [f"{a}{b}{c}" for a in ("", "Port ", "Upper ") for b in ("Gal", "Hes", "Lun", "Mor") for c in ("by", "wick")]
_YEARS = [str(year) for year in range(1900, 1960)]
_TRADES = ["baker", "glass blower", "surveyor", "ship builder", "weaver", "printer", "bee keeper", "judge"]
_INSTRUMENTS = ["cello", "bass flute", "harp", "oboe", "steel drum", "lute", "organ", "viola"]

# The possible answers, ways to state the fact, and ways to ask for it.
_FACTS = [
    (_TOWNS, ["{} was born in {}.", "{} is a native of {}."], ["Where was {} born?", "Where is {} from?"]),
    (_TOWNS, ["{} later moved to {}.", "{} settled in {}."], ["Where did {} move?", "Where did {} settle?"]),
    (_YEARS, ["{} married in {}.", "{} had a wedding in {}."], ["When did {} marry?", "When was {} wed?"]),
    (_YEARS, ["{} retired in {}.", "{} gave up work in {}."], ["When did {} retire?"]),
    (_TRADES, ["{} worked as a {}.", "{} became a {}."], ["What was the trade of {}?", "What job had {}?"]),
    (_INSTRUMENTS, ["{} played the {}.", "{} took up the {}."], ["Which instrument did {} play?"]),
]


def generate(count: int, seed: int) -> Questions:
    rng = random.Random(seed)
    questions: list[Question] = []
    while len(questions) < count:
        people, facts = rng.sample(_NAMES, 2), rng.sample(range(len(_FACTS)), len(_FACTS))
        stated = [(rng.choice(people), fact) for fact in facts[: rng.randint(3, 4)]]
        context, answers = "", {}
        for person, fact in stated:
            values, statements, _ = _FACTS[fact]
            value = rng.choice(values)
            sentence = rng.choice(statements).format(person, value)
            answers[person, fact] = (Answer(value, len(context) + sentence.rindex(value)),)
            context += sentence + " "
        topics = rng.sample(stated, 2) + [(rng.choice(people), facts[-1])]
        unasked = [fact for fact in facts if all(fact != asked for _, asked in topics)]
        topics.append((rng.choice(people), rng.choice(unasked)))
        title = f"Generated {seed}-{len(questions) // 40}"
        for person, fact in rng.sample(topics, 4):
            key, text = f"generated-{seed}-{len(questions)}", rng.choice(_FACTS[fact][2]).format(person)
            questions.append(Question(key, text, context.strip(), answers.get((person, fact), ()), title))
    return Questions(questions[:count])
