"""What was found by comparing one claim with its evidence."""

from dataclasses import dataclass

from scoregate_scorer.kernel.postings import Match
from scoregate_scorer.quality_metrics.grounding.claims import Claim
from scoregate_scorer.quality_metrics.grounding.evidence import Location
from scoregate_scorer.quality_metrics.grounding.value_support import ValueSupport
from scoregate_scorer.quality_metrics.grounding.wording import WordingFeatures


@dataclass(slots=True)
class ClaimCheck:
    claim: Claim
    matches: list[Match]
    wording: WordingFeatures
    values: list[ValueSupport]
    failed_call: Location | None  # the tool result that contradicts a claimed success
    is_unfounded: bool  # the tool calls or the records rule it out
    is_certainly_unsupported: bool  # by its wording, as an altered quotation is

    @property
    def has_wrong_fact(self) -> bool:
        return bool(self.failed_call or self.is_unfounded) or any(
            value.is_certainly_wrong for value in self.values
        )

    @property
    def is_certainly_wrong(self) -> bool:
        return self.is_certainly_unsupported or self.has_wrong_fact
