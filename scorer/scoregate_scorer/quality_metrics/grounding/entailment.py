"""Combines an NLI model's predictions with the fast tier's result, whose errors differ."""

from collections.abc import Iterator, Sequence
from math import log, log1p
from typing import NamedTuple

from scoregate_scorer.quality_metrics.grounding.judgement import (
    CERTAIN_LOGIT,
    Grounding,
)
from scoregate_scorer.quality_metrics.grounding.value_support import ValueSupport
from scoregate_scorer.quality_metrics.model import Model

PREDICTIONS_KEY = "claim_predictions"  # in the NLI service's response
MAX_PREDICTIONS = 16

_NO_VALUE_LOGIT = -6.0
_PARAPHRASE_LOG_ODDS = -2.5
_MIN_PROBABILITY = 1e-3


class Prediction(NamedTuple):
    """The model's probabilities for the claims between two offsets of the answer."""

    start: int
    end: int
    entailment: float
    contradiction: float


class EntailmentFeatures(NamedTuple):
    wording_logit: float
    value_logit: float
    assertiveness: float
    is_english: float
    has_tool_records: float
    is_fragment: float  # a heading, a field or a list item, which the model reads badly
    size: float
    claim_count: float
    question_share: float
    uses_conversation: float  # the model did not see what the user said
    outside_share: float
    is_reformatted: float  # a value is written differently, which the model reads badly
    has_prediction: float
    unentailed: float  # log odds
    contradicted: float

    @property
    def is_refuted_quotation(self) -> bool:
        """Whether the model is sure of a contradiction, in a sentence of the evidence's words."""
        is_readable = not (self.is_fragment or self.is_reformatted or self.uses_conversation)
        return is_readable and self.contradicted > 5.5 and self.outside_share < 0.34


def revise_logits(
    grounding: Grounding, predictions: Sequence[Prediction], model: Model
) -> list[float]:
    """Return a logit for each of `grounding.checks`."""
    if grounding.is_translation:  # the model reads such pairs badly
        return [logits.total for logits in grounding.logits]
    network = model.networks["entailment"]
    logits = []
    for check, features in zip(
        grounding.checks, extract_entailment_features(grounding, predictions), strict=True
    ):
        logit = network.compute_logit(features)
        # The model reads a paraphrase better than the rules for wording do.
        is_paraphrase = features.unentailed < _PARAPHRASE_LOG_ODDS and not check.has_wrong_fact
        is_wrong = (check.is_certainly_wrong and not is_paraphrase) or features.is_refuted_quotation
        if not check.matches:  # the model had no passage to read
            logit = max(logit, features.wording_logit)
        logits.append(max(logit, CERTAIN_LOGIT) if is_wrong else logit)
    return logits


def extract_entailment_features(
    grounding: Grounding, predictions: Sequence[Prediction]
) -> Iterator[EntailmentFeatures]:
    for check, fast in zip(grounding.checks, grounding.logits, strict=True):
        middle, wording = sum(grounding.answer.locate_claim(check.claim)) // 2, check.wording
        prediction = next((p for p in predictions if p.start <= middle < p.end), None)
        yield EntailmentFeatures(
            fast.wording,
            max([_NO_VALUE_LOGIT, *fast.values]),
            wording.assertiveness,
            wording.is_english,
            wording.has_tool_records,
            bool(wording.is_heading or wording.is_field or len(check.claim.words) < 5),
            wording.size,
            log1p(len(grounding.checks)),
            wording.question_share,
            any(
                value.features.is_in_conversation or value.features.is_derived
                for value in check.values
            ),
            wording.outside_share,
            any(_is_reformatted(grounding, value) for value in check.values),
            prediction is not None,
            -compute_log_odds(prediction.entailment) if prediction else 0.0,
            compute_log_odds(prediction.contradiction) if prediction else 0.0,
        )


def _is_reformatted(grounding: Grounding, support: ValueSupport) -> bool:
    if not support.equal:
        return False
    value, known = support.value, support.equal.value
    spelling = grounding.answer.outline.tokens.text[value.start : value.end]
    return bool(spelling != grounding.evidence.outline.tokens.text[known.start : known.end])


def compute_log_odds(probability: float) -> float:
    return log((probability + _MIN_PROBABILITY) / (1 - probability + _MIN_PROBABILITY))
