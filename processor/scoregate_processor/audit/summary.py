"""Counts the live decisions by outcome and by reason, for `demo` to print."""

from collections import Counter
from dataclasses import dataclass

from scoregate_processor.audit.schema_version import open_database
from scoregate_processor.audit.search import DecisionFilter, find_decisions
from scoregate_processor.storage.terms import list_reasons

_MAX_REASON_COUNT = 5


@dataclass(frozen=True)
class Summary:
    outcomes: dict[str, int]  # always allow, fallback and block
    reasons: list[tuple[str, int]]  # of blocks and fallbacks, most frequent first

    @property
    def total(self) -> int:
        return sum(self.outcomes.values())


def summarize_decisions(url: str) -> Summary:
    outcomes, reasons = {"allow": 0, "fallback": 0, "block": 0}, Counter[str]()
    with open_database(url) as database:
        for row in find_decisions(database, DecisionFilter()):
            decision = row.parse_entry().decision
            outcomes[decision.outcome] += 1
            if decision.outcome != "allow":
                reasons.update(list_reasons(decision))
    return Summary(outcomes, reasons.most_common(_MAX_REASON_COUNT))
