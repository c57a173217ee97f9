"""What the gold labels lose on their way through the tokens, the windows and the decoder."""

import json
import shutil
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import pre_tokenizers, processors

from benchmarks import ceilings
from qa_models.data.questions import Answer, Question, Questions
from qa_models.data.splits import Splits
from qa_models.errors import InputError
from qa_models.features.subwords import load_subwords
from qa_models.features.words import Words
from qa_models.files.yaml_text import read_yaml
from qa_models.prediction.decoding import best_spans
from qa_models.prediction.predictor import load
from qa_models.prediction.saved_model import save_model
from qa_models.recipes.validation import make_recipe
from qa_models.training import standalone
from qa_models.training.loop import Trainer, prepare

ROOT = Path(__file__).parents[2]


def data(*rows):
    """The same questions in every split, from (context, answer) pairs."""
    questions = Questions(
        [
            Question(str(n), "what?", text, (Answer(answer, text.index(answer)),))
            for n, (text, answer) in enumerate(rows)
        ]
    )
    return Splits(questions, questions, questions)


def answers_of(*lengths):
    answers = [" ".join(["born", *["the"] * (length - 2), "harp"]) for length in lengths]
    return data(*((f"{n % 10} said {answer} in 1950.", answer) for n, answer in enumerate(answers)))


@pytest.mark.parametrize(
    ("lengths", "settings", "expected"),
    [
        ([3, 5], {}, 15),
        ([3, 5], {"encoder": "bert"}, 30),
        ([3, 44], {}, 44),
        ([3, 44], {"encoder": "bert"}, 44),
        ([3, 44], {"max_answer_tokens": 7}, 7),
        ([20] * 300 + [35, 200], {}, 35),
    ],
)
def test_the_limit_fits_the_training_answers(lengths, settings, expected, recipe):
    assert Trainer(recipe(**settings), answers_of(*lengths)).recipe.max_answer_tokens == expected


def test_the_papers_recipes_state_their_limit():
    for file in (ROOT / "spaces/recipes").iterdir():
        settings = read_yaml(file)
        assert settings["max_answer_tokens"] == {"recurrent": 15, "transformer": 30}[settings["model"]]


def test_long_answers_are_learned_recorded_and_can_be_cut_on_loading(recipe, tmp_path):
    splits, settings = answers_of(40, 42, 44), recipe(epochs=40, dropout=0, weight_average=0, learning_rate=0.03)
    scores = standalone.train(settings, splits, tmp_path / "first", "generated")
    assert scores["exact"] == 100
    assert json.loads((tmp_path / "first/model/qasearch.json").read_text())["recipe"]["max_answer_tokens"] == 44
    again = make_recipe(read_yaml(tmp_path / "first/recipe.yaml"), "recipe.yaml")
    assert standalone.train(again, splits, tmp_path / "again", "generated") == scores

    question = splits.dev[2]
    assert load(tmp_path / "first")(question.text, question.context).text == question.answers[0].text
    assert len(load(tmp_path / "first", max_answer_tokens=5)(question.text, question.context).text.split()) <= 5
    with pytest.raises(InputError, match="max_answer_tokens: should be"):
        load(tmp_path / "first", max_answer_tokens=0)


@given(st.integers(2, 40), st.integers(1, 50) | st.just(10**30), st.integers(0, 99))
def test_the_decoder_finds_the_best_span_at_any_limit(width, limit, seed):
    start, end = torch.randn(2, 1, width, generator=torch.Generator().manual_seed(seed))
    spans = best_spans(start, end, torch.arange(width)[None] > 0, limit)
    valid = [(i, j) for i in range(1, width) for j in range(i, min(i + limit, width))]
    scores = (start[0, :, None] + end[0]).tolist()
    assert (spans.start, spans.end) == max(valid, key=lambda span: scores[span[0]][span[1]])


@pytest.mark.parametrize(
    ("labelled", "settings", "advice"),
    [
        (answers_of(3, 44), {"max_answer_tokens": 10}, "1 of their answers are longer than that; raise max_answer"),
        (answers_of(3, 44), {"max_length": 24}, "1 of their answers do not fit in one window"),
        (data(("the harpist", "harp"), ("the harp", "harp")), {}, "1 of their answers begin or end inside a token"),
    ],
)
def test_a_low_ceiling_names_its_cause(labelled, settings, advice, recipe):
    ceiling = prepare(recipe(**settings), Splits(labelled.train, Questions([]), Questions([])))
    assert ceiling.low and ceiling.exact == 50 and advice in ceiling.sentence


def test_an_answer_is_found_in_whichever_window_holds_it(recipe):
    words = [f"w{n}" for n in range(200)]
    splits = data(*((" ".join(words), " ".join(words[at : at + 9])) for at in range(10, 190)))
    ceiling = prepare(recipe(max_length=32), splits)
    assert (ceiling.f1, ceiling.exact, ceiling.low) == (100, 100, False)


KOREAN = data(("김민수가 부산에서 배를 만들었다.", "부산"), ("배는 1962년에 KAIST에서 만들었다.", "KAIST"))


def test_korean_labels_keep_clear_of_their_particles(recipe, tmp_path):
    assert prepare(recipe(), KOREAN).exact == 100
    save_model(Trainer(recipe(), KOREAN).model, tmp_path / "model", 0.5, "generated", {})
    assert load(tmp_path / "model").model.tokenizer.encode(["부산에서"], []).counts[0] == 4


def test_a_version_1_vocabulary_still_takes_korean_by_the_word(tmp_path):
    Words(ROOT / "tests/formats/v1/dcn", 16).save(tmp_path)
    for folder in (ROOT / "tests/formats/v1/dcn", tmp_path):
        assert Words(folder, 16).encode(["부산에서 배를"], []).spans.tolist() == [[0, 4], [5, 7]]


def test_a_tokenizer_that_adds_its_own_spaces_loses_no_first_letter(encoders, recipe, tmp_path):
    folder = shutil.copytree(encoders["roberta"], tmp_path / "robbert")
    backend = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), pre_tokenizers.ByteLevel(True)])
    backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), True, True)
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>").save_pretrained(folder)
    assert backend.encode("was born", add_special_tokens=False).offsets[-1] == (5, 8)

    text = "It was born as a harp in 1962 by Zoë Marchetti."
    splits = data(*((text, answer) for answer in ("born", "a harp", "1962", "Zoë Marchetti", "It")))
    assert prepare(recipe(encoder="bert").model_copy(update={"encoder": str(folder)}), splits).exact == 100


@given(st.lists(st.lists(st.sampled_from([" ", "  ", "\n", "the", "born", "é", "🚢", "."])).map("".join), min_size=1))
def test_an_ordinary_byte_level_tokenizers_tokens_begin_where_it_says(encoders, texts):
    ours, texts = load_subwords(encoders["roberta"]), [f"a{text}" for text in texts]
    theirs = ours.pretrained(texts, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    assert ours.encode(texts, []).spans[:, 0].tolist() == [begin for text in theirs for begin, _ in text]


@pytest.mark.parametrize("text", ["ጀልባ 1 የተሠራው በባሕር ዳር ነው።", "เรือลำนี้สร้างขึ้นที่ภูเก็ต in the year 1 9 5 0"])
def test_an_encoder_that_cannot_read_the_script_is_refused(text, recipe):
    splits = data((text, "1"))
    with pytest.raises(InputError, match=r"as \[UNK\].*xlm-roberta-base"):
        prepare(recipe(encoder="bert"), splits)
    assert prepare(recipe(encoder="roberta"), splits).exact == 100


def test_a_few_unknown_characters_are_no_reason_to_refuse(recipe):
    assert prepare(recipe(encoder="bert"), data(("Alana was born in 東京 in 1950.", "1950"))).exact == 100


@pytest.mark.parametrize(
    ("name", "source"),
    [
        pytest.param(name, source, marks=[] if source == ceilings.WORDS else pytest.mark.slow)  # The rest download.
        for name, (_, sources) in ceilings.DATA.items()
        for source in sources
    ],
)
def test_the_gold_round_trip_on_real_data(name, source, shared):
    assert ceilings.ceiling(name, source).f1 >= 97
