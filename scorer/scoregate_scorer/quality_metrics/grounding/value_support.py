"""What was found by comparing one value of a claim with the evidence."""

from typing import NamedTuple

from scoregate_scorer.quality_metrics.grounding.value_candidates import (
    Candidate,
)
from scoregate_scorer.quality_metrics.values.value import Value

MIN_CERTAIN_FIT = 0.6


class ValueFeatures(NamedTuple):
    assertiveness: float
    is_field: float
    has_tool_records: float
    value_count: float
    claim_size: float
    is_spelled: float
    is_plain: float
    is_small: float
    is_approximate: float
    is_negated: float
    is_unknown: float  # the evidence does not have it
    is_in_conversation: float  # the conversation has it
    is_only_asked: float
    is_derived: float
    is_multiple: float
    fit: float  # of the words around the claimed value and those around the equal one
    competitor_gain: float  # the weight of the words that fit only a different value
    competitor_loss: float  # the weight of the words that fit only the equal one
    competitor_share: float
    max_term_gain: float
    is_competitor_parallel: float  # both stand among the same words, like cells of a column
    is_competitor_adjacent: float  # in the same sentence or list
    is_competitor_alike: float  # of the same dimension, or a count of the same thing
    is_misplaced: float  # all of these signs at once
    displaces_competitor: float  # the user's value replaces that of a passage
    other_unit: float
    other_noun: float
    other_denominator: float
    opposite_bound: float
    is_in_best_passage: float
    is_competitor_stated: float  # the answer gives that value too, as in a list or a calculation
    unstated_competitor_fit: float
    may_be_calculated: float  # it is unknown, but announced as a total or follows the user's figure


class ValueSupport(NamedTuple):
    value: Value
    features: ValueFeatures
    equal: Candidate | None
    other_unit: Candidate | None
    competitor: Candidate | None
    is_swapped: bool = False  # with another value of the claim

    @property
    def is_unknown(self) -> bool:
        return bool(self.features.is_unknown and not self.features.is_in_conversation)

    @property
    def is_certainly_wrong(self) -> bool:
        """Whether a typed value has no source, a wrong period or limit, or a wrong position."""
        features = self.features
        is_explained = features.is_only_asked or features.is_derived or features.is_multiple
        if self.is_unknown and not (is_explained or features.is_spelled or features.is_plain):
            return True
        is_in_record = features.is_field or features.has_tool_records
        is_figure = is_in_record and not (features.is_spelled or features.is_small)
        if self.is_unknown and is_figure and not is_explained and features.competitor_gain > 0.5:
            return True  # a number with no unit, whose cell or field has another one
        if features.other_denominator == 1 and features.fit > MIN_CERTAIN_FIT:
            return True
        if features.opposite_bound and features.fit > MIN_CERTAIN_FIT and features.value_count < 1:
            return True
        if not features.is_competitor_alike or features.is_negated or features.assertiveness < 0.5:
            return False
        if features.is_unknown:  # "Do returns take 45 days?" "Yes, returns take 45 days."
            return bool(features.displaces_competitor)
        if self.value.range_side:  # the ends of a range may come from any rows of a table
            return False
        # The key of a tool's field often shares no word with a right claim.
        is_unrelated = not (features.fit or features.has_tool_records)
        is_misplaced = features.is_misplaced and (features.is_field or is_unrelated)
        return bool(is_misplaced or self.is_swapped)
