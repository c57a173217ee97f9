"""The gold round trip on every shared data set, at default settings: python -m benchmarks.ceilings

`max_answer_tokens` is fitted to the first file of a set, and every answerable question of all its files is decoded.
"""

from benchmarks.shared_data import TINY_BERT, data_path
from qa_models.data.questions import Questions
from qa_models.data.reading import read_file
from qa_models.data.splits import Splits
from qa_models.features.answer_limit import with_answer_limit
from qa_models.recipes.families import model_type
from qa_models.recipes.validation import make_recipe
from qa_models.training.ceiling import round_trip

ROBERTA = "FacebookAI/roberta-base"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
WORDS = "words"

# Each data set's files, and the tokenizers that suit its language.
DATA = {
    "SQuAD": (["squad/train.json", "squad/dev.json"], [WORDS, TINY_BERT, ROBERTA]),
    "PolicyQA": ([f"domains/policy.{part}.json" for part in ("train", "dev", "test")], [WORDS, TINY_BERT, ROBERTA]),
    "COVID-QA": ([f"domains/covid.{part}.json" for part in ("train", "dev", "test")], [WORDS, TINY_BERT, ROBERTA]),
    "COVID-QA, whole papers": (["domains/covid-papers.json"], [WORDS, TINY_BERT, ROBERTA]),
    "XQuAD, German": (["languages/xquad.de.json"], [WORDS, XLM_ROBERTA, MULTILINGUAL_BERT]),
    "XQuAD, Thai": (["languages/xquad.th.json"], [WORDS, XLM_ROBERTA]),
    "XQuAD, Chinese": (["languages/xquad.zh.json"], [WORDS, XLM_ROBERTA, MULTILINGUAL_BERT]),
}


def ceiling(name, source):
    parts = [read_file(data_path(file)).questions for file in DATA[name][0]]
    words = {"model": "recurrent", "word_vectors": "none"}
    recipe = make_recipe(words if source == WORDS else {"model": "transformer", "encoder": source}, name)
    tokenizer = model_type(recipe.model).make_tokenizer(recipe, Splits(parts[0], parts[0], parts[0]))
    answerable = Questions([question for part in parts for question in part if question.located])
    return round_trip(answerable, tokenizer, with_answer_limit(recipe, parts[0], tokenizer))


if __name__ == "__main__":
    print("| Data | Tokenizer | `max_answer_tokens` | F1 | Exact |\n" + "|---" * 5 + "|")
    for name, (_, sources) in DATA.items():
        for source in sources:
            found = ceiling(name, source)
            print(f"| {name} | {source} | {found.max_answer_tokens} | {found.f1:.1f} | {found.exact:.1f} |", flush=True)
