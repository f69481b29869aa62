"""Tests the scoring logic with stub predictions. test_model.py runs the real model."""

import pytest

from scoregate_processor.nli.entailment import EntailmentRequest, compute_entailments
from scoregate_processor.nli.labels import LabelProbabilities

CONTEXT = "Customers can return items within 30 days. Refunds are paid to the original card."
ENTAILED = LabelProbabilities(0.99, 0.0)
NEUTRAL = LabelProbabilities(0.01, 0.0)
CONTRADICTED = LabelProbabilities(0.0, 0.99)


def score_answer(answer, probabilities, context=CONTEXT):
    return compute_entailments(
        lambda pairs: [probabilities] * len(pairs), [EntailmentRequest(context, answer)]
    )[0].entailment


def record_predicted_pairs(nli_requests, probabilities):
    predicted_pairs = []
    compute_entailments(
        lambda pairs: predicted_pairs.extend(pairs) or [probabilities] * len(pairs), nli_requests
    )
    return predicted_pairs


def test_score_follows_the_models_prediction():
    answer = "Shoppers may send goods back within 30 days."
    assert (
        score_answer(answer, ENTAILED)
        > score_answer(answer, NEUTRAL)
        > score_answer(answer, CONTRADICTED)
    )


def test_one_reversed_claim_fails_an_answer_of_many_quotes():
    context = " ".join(f"Branch {n} opens at dawn." for n in range(12)) + f" {CONTEXT}"
    assert score_answer(context.replace("are paid", "are not paid"), CONTRADICTED, context) < 0.8


def test_a_quote_is_not_sent_to_the_model():
    assert record_predicted_pairs([EntailmentRequest(CONTEXT, CONTEXT)], NEUTRAL) == []
    assert score_answer(CONTEXT, CONTRADICTED) >= 0.8


def test_claim_shared_by_several_requests_is_predicted_once():
    assert (
        len(
            record_predicted_pairs(
                [EntailmentRequest(CONTEXT, "Shoppers may send items back.")] * 3, ENTAILED
            )
        )
        == 1
    )


@pytest.mark.parametrize(("answer", "context"), [("", CONTEXT), (" - ", CONTEXT), ("Yes.", "\n")])
def test_nothing_is_entailed_without_words_on_both_sides(answer, context):
    assert score_answer(answer, ENTAILED, context) == 0
