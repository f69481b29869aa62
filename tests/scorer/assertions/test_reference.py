from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.stem import SnowballStemmer
from nltk.translate.gleu_score import sentence_gleu
from nltk.translate.meteor_score import meteor_score
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU

from scoregate_scorer.assertions.registry import CHECK_CLASSES
from tests.support.assertions import get_config_error, get_status, run_assertion

WORD = st.sampled_from(["the", "parcel", "parcels", "arrive", "arriving", "on", "monday", "7"])
ANSWER = st.lists(WORD, max_size=20)
REFERENCES = st.lists(st.lists(WORD, min_size=3, max_size=20), min_size=1, max_size=2)
TYPE_NAMES = ["f-score", "rouge-n", "rouge", "bleu", "gleu", "meteor"]


def compute_score(type_name, words, references, **config):
    check = CHECK_CLASSES[type_name](reference=[" ".join(r) for r in references], **config)
    return pytest.approx(check.score_words(words))


@given(ANSWER, REFERENCES)
def test_bleu_matches_sacrebleu(words, references):
    bleu = BLEU(effective_order=True)
    expected = bleu.sentence_score(" ".join(words), [" ".join(r) for r in references]).score / 100
    assert expected == compute_score("bleu", words, references)


@given(ANSWER, REFERENCES, st.integers(1, 5))
def test_gleu_matches_nltk(words, references, n):
    assert sentence_gleu(references, words, max_len=n) == compute_score(
        "gleu", words, references, max_n=n
    )


@given(ANSWER, REFERENCES)
def test_meteor_matches_nltk_without_synonyms(words, references):
    nothing = SimpleNamespace(synsets=lambda word: [])
    expected = meteor_score(references, words, stemmer=SnowballStemmer("english"), wordnet=nothing)
    assert expected == compute_score("meteor", words, references)


@given(ANSWER, REFERENCES)
def test_rouge_matches_rouge_score(words, references):
    rouge, first = RougeScorer(["rouge1", "rouge2", "rouge3", "rougeL"]), references[:1]
    expected = rouge.score(" ".join(first[0]), " ".join(words))
    for variant in "12L":
        name = f"rouge-{variant.lower()}"
        assert expected[f"rouge{variant}"].fmeasure == compute_score(
            "rouge", words, first, variant=name
        )
    assert expected["rouge3"].recall == compute_score("rouge-n", words, first, n=3)
    assert expected["rouge1"].fmeasure == compute_score("f-score", words, first)


@pytest.mark.parametrize("type_name", TYPE_NAMES)
@pytest.mark.parametrize(
    "text", ["包裹明天送到", "Посылка прибудет завтра утром.", "It is due, Ana."]
)
def test_identical_text_scores_one_and_empty_text_scores_zero(type_name, text):
    assert run_assertion(type_name, text.upper(), reference=text)["score"] > 99
    assert run_assertion(type_name, "", reference=text)["score"] == 0


@pytest.mark.parametrize("type_name", TYPE_NAMES)
def test_case_can_count_and_size_is_bounded(type_name):
    assert (
        run_assertion(type_name, "DUE NOW", reference="due now", case_sensitive=True)["score"] == 0
    )
    assert get_status(type_name, "a " * 500_001, reference="a") == "error"


def test_beta_weighs_recall():
    assert run_assertion("f-score", "a b c d", reference="a b", beta=2)["score"] == 83.33


def test_a_reference_that_cannot_be_matched_is_rejected():
    assert "reference" in get_config_error("bleu", reference="...")
    assert "2 or more words" in get_config_error("rouge-n", reference="Lisbon", n=2)
