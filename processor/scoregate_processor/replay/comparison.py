"""Counts how the new decisions differ from the baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from scoregate_processor.replay.change_counts import ChangeCounts
from scoregate_processor.replay.decision_summary import DecisionSummary, decode_summary
from scoregate_processor.replay.result_rows import ChangedEvent, SummaryPair
from scoregate_processor.replay.thresholds import Threshold
from scoregate_processor.report.outcomes import Transition, get_causes
from scoregate_processor.report.text import format_quantity
from scoregate_schemas.codec import Body

_NLI_SCORER_NAMES = {
    "endpoint": "the NLI service (VERDICTAN_NLI_ENDPOINT is set)",
    "local": "the built-in nli_entailment (VERDICTAN_NLI_ENDPOINT is not set)",
}


class ScorerMismatch(NamedTuple):
    """A difference between two scorers that a policy's fingerprint does not show."""

    old_scorer: str
    new_scorer: str


class Comparison(ChangeCounts):
    """The counts of a whole replay, with their transitions, causes and policies."""

    def __init__(self, pair_counts: Mapping[SummaryPair, int], invalid_count: int) -> None:
        super().__init__(pair_counts)
        self.invalid_count = invalid_count
        self.other_scorer_count = 0
        self.matrix = Counter[Transition]()
        self.old_fingerprints = Counter[str]()
        self.compared_by_policy = Counter[str]()  # by the new policy's name
        self.changed_by_policy = Counter[str]()
        self.changed_pairs = Counter[SummaryPair]()
        self.scorer_mismatches = Counter[ScorerMismatch]()
        self._cause_counts = defaultdict[Transition, Counter[str]](Counter)
        # Sorted, so that equal counts are listed in the same order on every run.
        for pair, count in sorted(pair_counts.items(), key=repr):
            if pair.old is not None and pair.new is not None:
                self._add_transition(
                    pair, decode_summary(pair.old), decode_summary(pair.new), count
                )

    def list_transitions(self) -> list[tuple[Transition, int]]:
        """List the changes of outcome with their counts, most frequent first."""
        return [(t, count) for t, count in self.matrix.most_common() if t in self._cause_counts]

    def list_causes(self, transition: Transition) -> list[tuple[str, int]]:
        return self._cause_counts[transition].most_common()

    def list_unscored_notes(self) -> Iterator[str]:
        if self.unreadable_count:
            yield (
                f"No readable answer in {format_quantity(self.unreadable_count, 'event')}: the "
                "response is a provider's error or has an unknown format, so every policy blocks "
                "it."
            )
        if self.unknown_policy_count:
            yield (
                f"No matching policy for {format_quantity(self.unknown_policy_count, 'event')}: "
                "the policy name is missing or is not in the directory. --default-policy NAME "
                "selects the policy for events with no policy name."
            )

    def to_json(self) -> Body:
        transitions = self.list_transitions()
        return {
            **super().to_json(),
            "invalid": self.invalid_count,
            "other_scorer": self.other_scorer_count,
            "transitions": {str(transition): count for transition, count in transitions},
            "checks": {str(t): dict(self.list_causes(t)) for t, _ in transitions},
        }

    def _add_transition(
        self, pair: SummaryPair, old: DecisionSummary, new: DecisionSummary, count: int
    ) -> None:
        transition = Transition(old.outcome, new.outcome)
        self.matrix[transition] += count
        self.old_fingerprints[old.fingerprint] += count
        self.compared_by_policy[new.policy_name] += count
        if mismatches := dict.fromkeys(_find_scorer_mismatches(old, new), count):
            self.other_scorer_count += count
            self.scorer_mismatches.update(mismatches)
        if old.outcome != new.outcome:
            self.changed_pairs[pair] += count
            self.changed_by_policy[new.policy_name] += count
            self._cause_counts[transition].update(dict.fromkeys(get_causes(old, new), count))


def get_cause_scores(
    change: ChangedEvent, causes: Sequence[str], thresholds: Sequence[Threshold]
) -> dict[str, float | None]:
    """Return the new score of each check in `causes`."""
    scores = {t.reason_code: score for t, score in zip(thresholds, change.scores, strict=True)}
    return {cause: scores.get(cause) for cause in causes}


def _find_scorer_mismatches(old: DecisionSummary, new: DecisionSummary) -> Iterator[ScorerMismatch]:
    if old.scorer_version != new.scorer_version:
        yield ScorerMismatch(f"scorer {old.scorer_version}", f"scorer {new.scorer_version}")
    if old.nli_source and new.nli_source and old.nli_source != new.nli_source:
        yield ScorerMismatch(_NLI_SCORER_NAMES[old.nli_source], _NLI_SCORER_NAMES[new.nli_source])
