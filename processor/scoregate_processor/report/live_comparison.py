"""Counts how the decisions of a replay or a shadow differ from the live ones. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scoregate_processor.report.outcomes import EFFECTS, Transition, get_causes

_MAX_EXAMPLES_PER_TRANSITION = 5


class ComparedDecision(NamedTuple):
    outcome: str  # one of `EFFECTS`
    failures: tuple[str, ...]
    policy: str  # for display


class ChangeExample(NamedTuple):
    event_id: str
    causes: Sequence[str]


@dataclass
class LiveComparison:
    uncompared_count: int = 0
    matrix: Counter[Transition] = field(default_factory=Counter)
    # These two are by the live policy and the candidate.
    compared_by_policy: Counter[tuple[str, str]] = field(default_factory=Counter)
    changed_by_policy: Counter[tuple[str, str]] = field(default_factory=Counter)
    cause_counts: dict[Transition, Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    examples: dict[Transition, list[ChangeExample]] = field(
        default_factory=lambda: defaultdict(list)
    )

    @property
    def outcomes(self) -> list[str]:
        shown_outcomes = {"allow"}.union(*self.matrix)
        return [outcome for outcome in EFFECTS if outcome in shown_outcomes]

    @property
    def newly_stopped_count(self) -> int:
        return sum(n for t, n in self.list_transitions() if t.old_outcome == "allow")

    @property
    def newly_allowed_count(self) -> int:
        return sum(n for t, n in self.list_transitions() if t.new_outcome == "allow")

    def add_pair(self, event_id: str, live: ComparedDecision, new: ComparedDecision) -> None:
        transition, policies = Transition(live.outcome, new.outcome), (live.policy, new.policy)
        self.matrix[transition] += 1
        self.compared_by_policy[policies] += 1
        if live.outcome == new.outcome:
            return
        self.changed_by_policy[policies] += 1
        causes = get_causes(live, new)
        self.cause_counts[transition].update(dict.fromkeys(causes, 1))
        if len(examples := self.examples[transition]) < _MAX_EXAMPLES_PER_TRANSITION:
            examples.append(ChangeExample(event_id, causes))

    def list_transitions(self) -> list[tuple[Transition, int]]:
        """List the changes of outcome with their counts, most frequent first."""
        return [(t, count) for t, count in self.matrix.most_common() if t in self.cause_counts]

    def list_causes(self, transition: Transition) -> list[tuple[str, int]]:
        return self.cause_counts[transition].most_common()

    def list_policy_pairs(self) -> list[tuple[str, str]]:
        """Those with the most changes come first."""
        pairs = [pair for pair, _ in self.compared_by_policy.most_common()]
        return sorted(pairs, key=lambda pair: -self.changed_by_policy[pair])
