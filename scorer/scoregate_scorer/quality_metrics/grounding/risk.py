"""Orders the answers on each side of the usual threshold, by how likely a person is to reject them.

The worst claim decides well whether an answer fails, but says little about two answers that both
pass. This risk is a weighted sum over the whole answer, and cannot move it across the threshold.
"""

from collections.abc import Sequence
from math import exp, log1p, sqrt

from scoregate_scorer.kernel.network import BIAS
from scoregate_scorer.quality_metrics.grounding.claim_check import ClaimCheck
from scoregate_scorer.quality_metrics.grounding.entailment import Prediction, compute_log_odds
from scoregate_scorer.quality_metrics.grounding.judgement import CERTAIN_LOGIT, Grounding
from scoregate_scorer.quality_metrics.model import compute_risk

_THRESHOLD = 0.8
_MAX_RISK = 30
_MIN_LOGIT, _MAX_LOGIT = -3.0, 4.0


class Risk:
    def __init__(self, grounding: Grounding) -> None:
        # Words cannot be compared across languages.
        self._features = {} if grounding.is_translation else _extract_features(grounding)
        assertiveness = max([check.claim.assertiveness for check in grounding.checks], default=0)
        self._scale = sqrt(assertiveness)  # so that every feature of talk is near 0

    def compute_score(
        self, logit: float, predictions: Sequence[Prediction] | None, weights: dict[str, float]
    ) -> float:
        """A positive `logit`, which combines those of the claims, scores below the threshold."""
        risk = weights[BIAS] + compute_risk(weights, self.extract_features(logit, predictions))
        odds = exp(min(risk, _MAX_RISK))
        if logit <= 0:
            return 1 - (1 - _THRESHOLD) * sqrt(odds / (1 + odds))
        # The slow tail keeps bad answers from rounding to one score, which no threshold can split.
        return _THRESHOLD / (1 + min(logit, CERTAIN_LOGIT) ** 2 / 2 + log1p(odds))

    def extract_features(
        self, logit: float, predictions: Sequence[Prediction] | None
    ) -> dict[str, float]:
        features = {"constant": 1.0, "logit": max(min(logit, _MAX_LOGIT) - _MIN_LOGIT, 0)}
        if predictions and self._features:
            features["unentailed"] = max([-compute_log_odds(p.entailment) for p in predictions])
            features["contradicted"] = max([p.contradiction for p in predictions])
        return {name: value * self._scale for name, value in (features | self._features).items()}


def _extract_features(grounding: Grounding) -> dict[str, float]:
    answer, checks = grounding.features, grounding.checks
    values = [value for check in checks for value in check.values]
    size = exp(answer.size) + 3
    return {
        "unseen_words": answer.unseen_words,
        "unseen_weight": answer.unseen_weight,
        "absent_fields": answer.absent_fields,
        "self_reference": answer.self_reference,
        "assertiveness": answer.assertiveness,
        "opposites": sum([_count_opposites(grounding, check) for check in checks]) / sqrt(size),
        "synonyms": sum([_count_synonyms(grounding, check) for check in checks]) / size,
        "added_negation": max([c.wording.added_negation for c in checks], default=0),
        "new_names": max([c.wording.new_names for c in checks], default=0),
        "value_density": answer.value_density,
        "known_values": sum([not value.is_unknown for value in values]) / size,
        "wrong_values": log1p(sum([value.is_certainly_wrong for value in values])),
        "competitor_share": max(
            [v.features.competitor_share for v in values if v.features.is_plain], default=0
        ),
        "other_qualifier": max(
            [
                v.features.other_unit + v.features.other_denominator + v.features.opposite_bound
                for v in values
            ],
            default=0,
        ),
    }


def _count_opposites(grounding: Grounding, check: ClaimCheck) -> int:
    """Count the terms in whose position the context has an antonym."""
    outline, index = grounding.answer.outline, grounding.evidence.index
    antonyms = outline.language.thesaurus.antonyms
    if not check.wording.new_bigrams:
        return 0
    terms = ["", *filter(None, outline.tokens.terms[check.claim.first : check.claim.last]), ""]
    opposite_count = 0
    for before, term, after in zip(terms, terms[1:], terms[2:], strict=False):
        if term in antonyms and not index.count_bigrams([before, term, after]):
            for antonym in filter(index.last_positions.__contains__, antonyms[term].split()):
                if index.count_bigrams([before, antonym, after]):
                    opposite_count += 1
                    break
    return opposite_count


def _count_synonyms(grounding: Grounding, check: ClaimCheck) -> int:
    """Count the terms that the context lacks, but whose synonym is in a passage of the claim."""
    evidence, synonyms = grounding.evidence, grounding.answer.outline.language.thesaurus.synonyms
    if not (new_terms := check.claim.term_set.difference(evidence.index.last_positions)):
        return 0
    known_terms = set().union(*[evidence.outline.get_terms(m.passage).all for m in check.matches])
    return sum([not known_terms.isdisjoint(synonyms.get(term, "").split()) for term in new_terms])
