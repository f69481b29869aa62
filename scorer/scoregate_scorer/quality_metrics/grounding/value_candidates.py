"""Finds the values of the evidence that a claimed value may stand for."""

from dataclasses import dataclass
from itertools import islice

from scoregate_scorer.kernel.outline import Passage
from scoregate_scorer.kernel.postings import Match
from scoregate_scorer.kernel.term_tables import weigh_shared_terms
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.grounding.evidence import Evidence
from scoregate_scorer.quality_metrics.values.comparison import Relation, compare_values
from scoregate_scorer.quality_metrics.values.value import LINK, PLAIN, WEEKDAY, Value

_MAX_SPELLING_MATCHES = 8
MIN_SWAP_GAIN = 0.1
_SMALL_CONTEXT_PASSAGES = 8
_MAX_CANDIDATES = 16
_SETTLING_FIT = 1.0
_QUESTION_WEIGHT = 0.4
_RELATIONS = (Relation.EQUAL, Relation.OTHER_UNIT, Relation.DIFFERENT)


@dataclass(slots=True)
class Candidate:
    """A value of the evidence, with the weight of each claimed word that stands near it."""

    passage: Passage
    value: Value
    weights: dict[str, float]
    fit: float


type Candidates = dict[Relation, list[Candidate]]


class CandidateFinder:
    def __init__(self, answer: AnswerClaims, evidence: Evidence, question_terms: list[str]) -> None:
        self._answer, self._evidence = answer, evidence
        self.question_weights = dict.fromkeys(question_terms, _QUESTION_WEIGHT)

    def find_candidates(self, claim: Claim, matches: list[Match]) -> list[Candidates]:
        """Return those of each of `claim.values`. `matches` are the claim's best passages."""
        passages = [match.passage for match in matches]
        candidates = [self._search(claim, value, passages) for value in claim.values]
        if len(candidates) > 1:
            _remove_claimed_competitors(candidates)
        return candidates

    def _search(self, claim: Claim, value: Value, passages: list[Passage]) -> Candidates:
        outline, evidence = self._answer.outline, self._evidence
        weights = outline.weigh_neighbours(claim.passage, value.first)
        if not claim.is_field:  # a cell's row and column name its subject
            weights = self.question_weights | weights
        value_terms = outline.tokens.terms[value.first : value.last]
        for term in value_terms:
            weights.pop(term, None)
        candidates: Candidates = {relation: [] for relation in _RELATIONS}
        for passage in passages:
            self._add_candidates(candidates, value, weights, passage)
        best_fit = max([equal.fit for equal in candidates[Relation.EQUAL]], default=-1)
        competitors = candidates[Relation.DIFFERENT]
        # Usually the claim's own passages settle it, and a wider search would only cost time.
        if best_fit >= _SETTLING_FIT and all(
            competitor.fit < best_fit for competitor in competitors
        ):
            return candidates
        matches = evidence.index.search(weights, 3)
        matches += evidence.index.search(
            dict.fromkeys(filter(None, value_terms[:1]), 1.0), _MAX_SPELLING_MATCHES
        )
        for passage in dict.fromkeys([m.passage for m in matches if m.passage not in passages]):
            self._add_candidates(candidates, value, weights, passage)
        has_one_spelling = value.unit is PLAIN and abs(value.number or 0) < 1000
        if not (
            candidates[Relation.EQUAL]
            or (has_one_spelling and len(evidence.outline.passages) > _SMALL_CONTEXT_PASSAGES)
        ):
            for passage in islice(evidence.find_equal_values(value), _MAX_SPELLING_MATCHES):
                self._add_candidates(candidates, value, weights, passage)
        return candidates

    def _add_candidates(
        self, candidates: Candidates, value: Value, weights: dict[str, float], passage: Passage
    ) -> None:
        outline = self._evidence.outline
        for known in outline.get_values(passage):
            if not (relation := compare_values(value, known)):
                continue
            if relation is Relation.EQUAL and value.unit.currencies and not known.unit.currencies:
                currencies = self._evidence.field_currencies
                if currencies and currencies.isdisjoint(value.unit.currencies):
                    relation = Relation.OTHER_UNIT
            if len(candidates[relation]) >= _MAX_CANDIDATES:
                continue
            if relation is not Relation.DIFFERENT or _can_be_competitor(value, known, passage):
                neighbours = outline.weigh_neighbours(passage, known.first)
                if known.unit is not LINK:  # whose own words say what it is about
                    for term in outline.tokens.terms[known.first : known.last]:
                        neighbours.pop(term, None)  # or it would fit any claim that also states it
                shared = weigh_shared_terms(weights, neighbours, outline.language.lexicon.rarity)
                candidates[relation].append(Candidate(passage, known, shared, sum(shared.values())))


def _remove_claimed_competitors(candidates: list[Candidates]) -> None:
    """A value that the claim states too is no competitor, unless the claim has swapped the two."""
    owners = {equal.value: own for own in candidates for equal in own[Relation.EQUAL]}

    def find_gain(own: Candidates, other: Candidates) -> float:
        """Return how much better the value of `other` fits in place of that of `own`."""
        fits = [
            competitor.fit
            for competitor in own[Relation.DIFFERENT]
            if owners.get(competitor.value) is other
        ]
        return max(fits, default=0) - max([equal.fit for equal in own[Relation.EQUAL]], default=0)

    kept = [
        [
            competitor
            for competitor in own[Relation.DIFFERENT]
            if (owner := owners.get(competitor.value)) is None
            or find_gain(owner, own) > MIN_SWAP_GAIN
        ]
        for own in candidates
    ]
    for own, competitors in zip(candidates, kept, strict=True):
        own[Relation.DIFFERENT] = competitors


def _can_be_competitor(value: Value, known: Value, passage: Passage) -> bool:
    """A bare number competes with a quantity only as the whole value of a field.

    The start of one range does not compete with the end of another.
    """
    if value.range_side * known.range_side < 0 or (value.unit is WEEKDAY and value.range_side):
        return False
    if value.unit is PLAIN:
        return known.unit is PLAIN or not value.noun
    return known.unit is not PLAIN or (not known.noun and known.first == passage.label_end)
