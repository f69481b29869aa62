"""Checks each value of a claim against the evidence that is about the same thing."""

from math import log1p

from scoregate_scorer.kernel import flags
from scoregate_scorer.kernel.postings import Match
from scoregate_scorer.quality_metrics.grounding.calculations import CalculationChecker
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.grounding.competitors import (
    compare_with_competitor,
    mark_swaps,
    select_competitor,
)
from scoregate_scorer.quality_metrics.grounding.conversation import Conversation
from scoregate_scorer.quality_metrics.grounding.evidence import Evidence
from scoregate_scorer.quality_metrics.grounding.rates import has_other_denominator
from scoregate_scorer.quality_metrics.grounding.value_candidates import (
    Candidate,
    CandidateFinder,
    Candidates,
)
from scoregate_scorer.quality_metrics.grounding.value_support import ValueFeatures, ValueSupport
from scoregate_scorer.quality_metrics.language.units import DURATION, MONEY, PERCENT
from scoregate_scorer.quality_metrics.values.comparison import (
    Relation,
    are_alike,
    compare_values,
    find_weekday,
    includes_value,
)
from scoregate_scorer.quality_metrics.values.value import CODE, DATE, PLAIN, WEEKDAY, Value

_MAX_COINCIDENT_FIT = 0.1
_MAX_BARE_WORDS = 6
_MIN_COVERAGE = 0.65


class ValueChecker:
    def __init__(
        self,
        answer: AnswerClaims,
        evidence: Evidence,
        conversation: Conversation,
        question_terms: list[str],
    ) -> None:
        self._answer, self._evidence, self._conversation = answer, evidence, conversation
        self._finder = CandidateFinder(answer, evidence, question_terms)
        self._calculations = CalculationChecker(
            answer, evidence, conversation, self._finder.question_weights
        )

    def check_values(self, claim: Claim, matches: list[Match]) -> list[ValueSupport]:
        """`matches` are the best passages for the whole claim."""
        candidates = self._finder.find_candidates(claim, matches)
        supports = [
            self._measure_support(claim, value, by_relation, matches)
            for value, by_relation in zip(claim.values, candidates, strict=True)
        ]
        return mark_swaps(supports)

    def _measure_support(
        self, claim: Claim, value: Value, candidates: Candidates, matches: list[Match]
    ) -> ValueSupport:
        equal, other_unit = (
            max(candidates[relation], key=lambda candidate: candidate.fit, default=None)
            for relation in (Relation.EQUAL, Relation.OTHER_UNIT)
        )
        if equal and _is_coincidence(value, equal, other_unit):
            equal = None
        competitors, calculations = candidates[Relation.DIFFERENT], self._calculations
        qualifiers = self._compare_qualifiers(claim, value, equal) if equal else (0.0, 0.0, 0.0)
        equal = equal or calculations.find_converted_rate(claim, value, competitors)
        fit = equal.fit if equal else 0.0
        competitor, gain, loss = select_competitor(competitors, equal)
        is_negated = self._answer.outline.tokens.flags[value.first] & flags.NEGATED
        repetitions = (
            self._find_repetitions(value, equal) if not equal or gain > loss or value.noun else []
        )
        is_only_asked = bool(repetitions) and all(repetitions)
        stated = calculations.list_stated_values(claim, value) if competitor or not equal else []
        is_competitor_stated = bool(competitor and includes_value(stated, competitor.value))
        is_replacement = (
            competitor and not is_competitor_stated and are_alike(competitor.value, value)
        )
        competitor_fit = competitor.fit if competitor and is_replacement else 0.0
        may_be_calculated = not equal and calculations.is_expected(claim)
        has_other_currency = other_unit and other_unit.fit and value.unit.currencies
        is_calculated, is_repeated = (
            (False, False)
            if equal or repetitions or has_other_currency
            else calculations.check_value(claim, value, stated, competitors)
        )
        if (is_calculated and claim.marked.flags & flags.TOTAL) or (
            not equal and calculations.is_share_of_mentioned(claim, value)
        ):
            is_calculated, competitor, gain, loss = True, None, 0.0, 0.0  # it is no replacement
        features = ValueFeatures(
            claim.assertiveness,
            claim.is_field,
            self._evidence.has_tool_records,
            log1p(len(claim.values)),
            log1p(len(claim.terms)),
            self._is_inexact(claim, value, matches),
            value.unit is PLAIN,
            value.number is not None and 0 <= value.number <= 3,
            value.is_approximate,
            bool(is_negated),
            not equal,
            bool(repetitions) and not is_only_asked,
            is_only_asked,
            is_calculated,
            is_repeated,
            log1p(fit),
            log1p(gain),
            log1p(loss),
            max(0.0, gain - loss) / (gain + loss + 0.3),
            *compare_with_competitor(self._evidence, value, competitor, equal, loss),
            bool(
                repetitions
                and competitor
                and not (equal or is_competitor_stated)
                and self._displaces_competitor(claim, value, competitor)
            ),
            log1p(max(0.0, other_unit.fit + 0.3 - 1.5 * fit)) if other_unit else 0.0,
            *qualifiers,
            bool(equal and matches and equal.passage is matches[0].passage),
            is_competitor_stated,
            0.0 if is_calculated else log1p(competitor_fit),
            may_be_calculated,
        )
        return ValueSupport(value, features, equal, other_unit, competitor)

    def _is_inexact(self, claim: Claim, value: Value, matches: list[Match]) -> bool:
        """Words are often no figure, and 0 may mean "free". A known date's weekday is exact."""
        if value.unit is WEEKDAY and any(
            v.unit is DATE and v.first == value.last for v in claim.values
        ):
            known = [v for m in matches for v in self._evidence.outline.get_values(m.passage)]
            return all(find_weekday(v.readings[0]) is None for v in known)
        return value.is_spelled or value.number == 0

    def _compare_qualifiers(
        self, claim: Claim, value: Value, equal: Candidate
    ) -> tuple[float, float, float]:
        answer, evidence, known = self._answer.outline, self._evidence, equal.value
        has_other_noun = (
            bool(value.noun and (known.noun or known.unit is not PLAIN))
            and answer.tokens.words[value.last].endswith("s")  # a plural, and so no verb
            and value.noun not in evidence.outline.get_terms(equal.passage).with_heads
        )
        polarity_change = (
            answer.tokens.flags[value.first] ^ evidence.outline.tokens.flags[known.first]
        )
        return (
            has_other_noun,
            has_other_denominator(
                answer, claim.last, value, evidence.outline, equal.passage, known
            ),
            value.bound * known.bound < 0 and not polarity_change & flags.NEGATED,
        )

    def _find_repetitions(self, value: Value, equal: Candidate | None) -> list[bool]:
        """For each equal value of the conversation, return whether the user only asks about it.

        An earlier answer that took a value from the context does not make it fit this claim.
        """
        conversation = self._conversation
        return [
            is_asked
            for mentioned, is_asked in conversation.values.items()
            if (
                not equal or (conversation.is_in_question(mentioned) and mentioned.unit is not CODE)
            )
            and compare_values(value, mentioned) is Relation.EQUAL
        ]

    def _displaces_competitor(self, claim: Claim, value: Value, competitor: Candidate) -> bool:
        """An answer that uses the user's figure rightly adds words of its own."""
        words = self._answer.outline.tokens.words
        if (
            self._answer.outline.language.get_words("yes").isdisjoint(words[:2])
            and len(words) > _MAX_BARE_WORDS
            and not value.bound == competitor.value.bound != 0
        ):
            return False
        terms = claim.term_set or self._finder.question_weights.keys()
        known_terms = self._evidence.outline.get_terms(competitor.passage).with_heads
        return len(terms & known_terms) > _MIN_COVERAGE * len(terms)


def _is_coincidence(value: Value, equal: Candidate, other_unit: Candidate | None) -> bool:
    """Whether only the number is equal, as in "4 hours" and "4 guests" of an unrelated passage."""
    known = equal.value
    if known.unit is PLAIN and other_unit and other_unit.fit > equal.fit + 0.5:
        return True
    count, quantity = (value, known) if value.unit is PLAIN else (known, value)
    is_measure = quantity.unit.dimension in (DURATION, MONEY, PERCENT)
    return bool(count.noun) and is_measure and equal.fit < _MAX_COINCIDENT_FIT
