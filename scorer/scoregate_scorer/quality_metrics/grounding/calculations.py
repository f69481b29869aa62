"""Finds the claimed values that the evidence lacks, but that follow from its values."""

from scoregate_scorer.kernel import flags
from scoregate_scorer.quality_metrics.grounding.claims import AnswerClaims, Claim
from scoregate_scorer.quality_metrics.grounding.conversation import Conversation
from scoregate_scorer.quality_metrics.grounding.evidence import Evidence
from scoregate_scorer.quality_metrics.grounding.rates import (
    is_converted_rate,
)
from scoregate_scorer.quality_metrics.grounding.value_candidates import (
    Candidate,
)
from scoregate_scorer.quality_metrics.grounding.value_support import MIN_CERTAIN_FIT
from scoregate_scorer.quality_metrics.language.units import MONEY, PERCENT
from scoregate_scorer.quality_metrics.values.arithmetic import (
    MAX_OPERANDS,
    is_derived,
    is_derived_from_fields,
    is_multiple,
)
from scoregate_scorer.quality_metrics.values.comparison import are_alike, includes_value
from scoregate_scorer.quality_metrics.values.value import Value

_MAX_STATED_VALUES = 6


class CalculationChecker:
    def __init__(
        self,
        answer: AnswerClaims,
        evidence: Evidence,
        conversation: Conversation,
        question_weights: dict[str, float],
    ) -> None:
        self._answer, self._evidence, self._conversation = answer, evidence, conversation
        self._question_weights = question_weights

    def is_expected(self, claim: Claim) -> bool:
        """Whether the claim announces a total, or the user has given a figure to calculate with."""
        return bool(claim.marked.flags & flags.TOTAL or self._conversation.values)

    def check_value(
        self, claim: Claim, value: Value, stated: list[Value], competitors: list[Candidate]
    ) -> tuple[bool, bool]:
        """Return whether `value` is derived, and whether it is a multiple of `stated` prices."""
        is_limit = value.bound or value.range_side
        if self._evidence.has_tool_records and is_derived_from_fields(
            value, self._evidence.numeric_fields
        ):
            return True, False
        if (is_limit or not self.is_expected(claim)) and _replaces_competitor(
            value, competitors, stated
        ):
            return False, False  # it would be the result of a calculation only by chance
        is_calculated = not value.is_spelled and self._is_derived(claim, value, stated, competitors)
        return is_calculated, is_multiple(value, stated)

    def list_stated_values(self, claim: Claim, value: Value) -> list[Value]:
        index, passages = claim.passage.index, self._answer.outline.passages
        nearby = passages[max(0, index - MAX_OPERANDS) : index + 3]
        return [
            v
            for passage in nearby
            for v in self._answer.outline.get_values(passage)
            if v is not value
        ][-_MAX_STATED_VALUES:]

    def find_converted_rate(
        self, claim: Claim, value: Value, candidates: list[Candidate]
    ) -> Candidate | None:
        answer, evidence = self._answer.outline, self._evidence.outline
        rates = [
            c
            for c in candidates
            if is_converted_rate(answer, claim, value, evidence, c.passage, c.value)
        ]
        return max(rates, key=lambda candidate: candidate.fit, default=None)

    def is_share_of_mentioned(self, claim: Claim, value: Value) -> bool:
        """Whether `value` is a percentage of the user's amount, which is rarely a coincidence."""
        amounts = [v for v in self._conversation.values if v.unit == value.unit]
        if not amounts or value.unit.dimension != MONEY:
            return False
        shares = [v for v in self._list_known_values(claim) if v.unit.dimension == PERCENT]
        return is_derived(value, amounts, shares)

    def _list_known_values(self, claim: Claim) -> list[Value]:
        weights = self._question_weights | dict.fromkeys(claim.terms, 1.0)
        matches = self._evidence.index.search(weights, 2)
        return [v for match in matches for v in self._evidence.outline.get_values(match.passage)]

    def _is_derived(
        self, claim: Claim, value: Value, stated: list[Value], candidates: list[Candidate]
    ) -> bool:
        """The operands are the user's, or stand in the answer, unless it announces a total."""
        mentioned, competitors = list(self._conversation.values), [c.value for c in candidates]
        known = self._list_known_values(claim)
        counts = [v for v in stated if v.noun and value.unit.dimension == MONEY]
        anchors = stated + (known + competitors) * bool(claim.marked.flags & flags.TOTAL)
        return (
            is_derived(value, mentioned, [*stated, *mentioned])
            or is_derived(value, mentioned + counts, known + competitors)
            or is_derived(value, anchors, anchors)
        )


def _replaces_competitor(value: Value, competitors: list[Candidate], stated: list[Value]) -> bool:
    """Whether the word beside `value` belongs to another value, which the answer does not give."""
    weights = {
        competitor.value: max(competitor.weights.values(), default=0)
        for competitor in competitors
        if are_alike(competitor.value, value)
    }
    closest = max(weights, key=weights.__getitem__, default=None)
    return bool(
        closest and weights[closest] > MIN_CERTAIN_FIT and not includes_value(stated, closest)
    )
