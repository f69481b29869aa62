"""Finds the passages of the context that each claim is about."""

from scoregate_scorer.kernel.postings import Match
from scoregate_scorer.kernel.term_tables import weigh_terms
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.grounding.evidence import Evidence
from scoregate_scorer.quality_metrics.language import NOT

_MATCH_COUNT = 3
# A claim such as "It costs $5" names its subject only in the question, or in the words before it.
_QUESTION_WEIGHT, _NEIGHBOUR_WEIGHT = 0.15, 0.3


class Retriever:
    def __init__(self, answer: AnswerClaims, evidence: Evidence, question_terms: list[str]) -> None:
        self.answer, self.evidence = answer, evidence
        self._question_weights = dict.fromkeys(question_terms, _QUESTION_WEIGHT)
        self._matches: dict[Claim, list[Match]] = {}

    def find_matches(self, claim: Claim) -> list[Match]:
        """Return the best passages first."""
        if claim not in self._matches:
            outline = self.answer.outline
            weights = self._question_weights.copy()
            outline.add_neighbours(weights, claim.passage, _NEIGHBOUR_WEIGHT)
            weights |= weigh_terms(
                outline.tokens.terms[claim.first : claim.last], outline.language.lexicon.rarity
            )
            weights.pop(NOT, None)
            self._matches[claim] = self.evidence.index.search(weights, _MATCH_COUNT)
        return self._matches[claim]
