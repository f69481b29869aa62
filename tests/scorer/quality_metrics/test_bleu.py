from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from scoregate_scorer.quality_metrics.bleu import compute_bleu, tokenize_for_bleu
from tests.support.analysis import build_analysis

TOKENS = st.lists(st.sampled_from("abcd"), min_size=1, max_size=14)
SACREBLEU = BLEU(tokenize="none", effective_order=True)


@given(TOKENS, st.lists(TOKENS, min_size=1, max_size=3))
def test_bleu_equals_sacrebleu(hypothesis, references):
    expected = SACREBLEU.sentence_score(" ".join(hypothesis), [" ".join(r) for r in references])
    assert compute_bleu(hypothesis, references) == pytest.approx(expected.score / 100)


def test_bleu_equals_sacrebleu_for_a_long_text_with_a_large_vocabulary():
    random = Random(0)
    hypothesis = [str(int(random.paretovariate(0.2))) for _ in range(70_000)]
    references = [[random.choice([word, word, "1"]) for word in hypothesis] for _ in range(2)]
    expected = SACREBLEU.sentence_score(" ".join(hypothesis), [" ".join(r) for r in references])
    assert compute_bleu(hypothesis, references) == pytest.approx(expected.score / 100, rel=1e-9)


def test_a_long_run_of_one_word_matches_itself():
    assert compute_bleu(["a"] * 120_000, [["a"] * 120_000]) == 1


@given(TOKENS)
def test_identical_texts_score_exactly_one(tokens):
    assert compute_bleu(tokens, [tokens]) == 1


def test_empty_hypothesis_or_references_score_zero():
    assert compute_bleu([], [["a"]]) == compute_bleu(["a"], []) == compute_bleu(["a"], [[]]) == 0


def test_tokens_keep_their_case_only_on_request():
    assert tokenize_for_bleu("Go, Leeds!") == ["go", "leeds"]
    assert tokenize_for_bleu("Go, Leeds!", case_sensitive=True) == ["Go", "Leeds"]


def test_each_document_is_a_reference_and_the_policy_reference_is_the_fallback():
    assert (
        build_analysis("vans leave", context=["It rains a lot.", "Vans leave."], reference="x").bleu
        == 1
    )
    assert build_analysis("vans leave", reference="Vans leave.").bleu == 1
    assert build_analysis("vans leave").bleu is None
