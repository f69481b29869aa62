"""The result of a finished replay, its terminal output, and its gates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from scoregate_processor.replay.change_counts import DIRECTIONS
from scoregate_processor.replay.comparison import Comparison
from scoregate_processor.replay.coverage import Coverage
from scoregate_processor.replay.direction_gate import DirectionGate
from scoregate_processor.replay.label_gate import LabelGate
from scoregate_processor.replay.label_result import LabelResult
from scoregate_processor.replay.result_rows import ChangedEvent
from scoregate_processor.replay.segment_result import SegmentResult
from scoregate_processor.replay.terminal import format_example, format_ratio, format_table
from scoregate_processor.report.outcomes import get_causes
from scoregate_processor.report.text import format_count, format_percentage, format_quantity
from scoregate_schemas import PolicyRecord, PolicyStamp
from scoregate_schemas.codec import Body

# The decisions topic, `--against`, or `--no-baseline`.
type BaselineKind = Literal["recorded", "policy", "none"]

_MAX_TERMINAL_EXAMPLES = 5
_MAX_TERMINAL_HISTOGRAMS = 20
_MAX_TERMINAL_POLICIES = 20


@dataclass
class ReplayResult:
    replay_id: str
    scope: str  # describes the selected events
    baseline: str
    baseline_kind: BaselineKind
    policy: PolicyStamp  # of the new file or directory
    new_policies: dict[str, PolicyRecord]  # by name
    is_directory: bool
    skipped_count: int  # the events of other tenants
    filtered_count: int | None  # None without `--metadata` and `--model`
    old_policies: dict[str, PolicyRecord]  # by fingerprint; the topic may no longer have them all
    comparison: Comparison
    coverage: Coverage
    is_from_files: bool
    undated_count: int
    examples: list[ChangedEvent]
    histograms: dict[str, list[int]]  # of each metric's scores; only with `--no-baseline`
    labels: LabelResult | None
    segments: SegmentResult | None
    direction_gate: DirectionGate
    sample_rate: float
    has_time_range: bool
    notes: list[str]

    @property
    def has_baseline(self) -> bool:
        return self.baseline_kind != "none"

    def to_json(self) -> Body:
        tenant_fields: Body = {"other_tenants": self.skipped_count} if self.skipped_count else {}
        if self.is_directory:
            tenant_fields["policies"] = {
                name: {"compared": count, "changed": self.comparison.changed_by_policy[name]}
                for name, count in sorted(self.comparison.compared_by_policy.items())
            }
        return {
            "replay_id": self.replay_id,
            **self.comparison.to_json(),
            **tenant_fields,
            **({} if self.filtered_count is None else {"filtered": self.filtered_count}),
            "unscored": self.coverage.unscored_count,
            "unscored_thresholds": self.coverage.unscored_counts_by_threshold,
            **({} if self.has_baseline else {"histograms": self.histograms}),
            **({"labels": self.labels.to_json()} if self.labels else {}),
            **(self.segments.to_json() if self.segments else {}),
            "notes": self.notes,
        }

    def get_documents(self, policy_name: str | None) -> tuple[Body, list[Body]]:
        """Return a new policy's document and those that it replaces. None is the only policy."""
        new_policy = self.new_policies[self.policy.name if policy_name is None else policy_name]
        old_policies = (p for p in self.old_policies.values() if policy_name in (None, p.name))
        return new_policy.document, [policy.document for policy in old_policies]

    def describe_old_policy(self, fingerprint: str) -> str:
        if not fingerprint:
            return "no policy: the name was unknown"
        policy = self.old_policies.get(fingerprint)
        return describe_policy(policy) if policy else f"an unknown policy ({fingerprint})"

    def format_lines(self) -> Iterator[str]:
        yield f"Replay    {self.replay_id}"
        yield f"Events    {format_count(self.comparison.event_count)} from {self.scope}"
        yield f"Policy    {describe_policy(self.policy)}"
        if self.has_baseline:
            yield from self._format_baseline()
        yield ""
        yield from self._format_totals()
        if self.segments:
            yield from self.segments.format_lines(self.has_baseline)
        yield from self._format_changes()
        yield from self._format_histograms()
        if self.labels:
            yield from self.labels.format_lines()

    def list_changed_policies(self) -> list[tuple[str, int]]:
        """List a directory's policies that change the most outcomes."""
        counts = self.comparison.changed_by_policy
        return counts.most_common(_MAX_TERMINAL_POLICIES) if self.is_directory else []

    def list_gate_failures(self, max_change_rate: float | None, label_gate: LabelGate) -> list[str]:
        has_change_gate = max_change_rate is not None or self.direction_gate.is_enabled
        if not has_change_gate and not label_gate.is_enabled:
            return []
        if self.filtered_count and not self.comparison.event_count:
            return ["no event matches --metadata and --model"]
        if 0 < self.comparison.event_count == self.comparison.untested_unknown_policy_count:
            return ["no event names one of the policies; give --default-policy NAME"]
        failures: list[str] = []
        unread_count = self.comparison.invalid_count + self.undated_count
        if has_change_gate:
            if not self.comparison.compared_count:
                return ["there was nothing to compare"]
            is_recorded = self.baseline_kind == "recorded"
            # A damaged file may hide an answer, but no policy lets an invalid Kafka record pass.
            violations = self.direction_gate.find_violations(
                self.comparison, is_recorded, unread_count if self.is_from_files else 0
            )
            failures += (violation.format_message() for violation in violations)
            if self.segments and self.segments.is_gated:
                failures += self.segments.list_violations()
            failures += self._list_count_failures(max_change_rate)
        if self.labels and label_gate.is_enabled:
            failures += label_gate.list_failures(
                self.labels.matches, unread_count, self.sample_rate, self.has_time_range
            )
        if rules := self.coverage.list_gate_failures(self.get_documents):
            failures.append(f"no event was scored for {', '.join(rule.name for rule in rules)}")
        return failures

    def _list_count_failures(self, max_change_rate: float | None) -> Iterator[str]:
        comparison = self.comparison
        unreadable_count = comparison.untested_unreadable_count
        unknown_policy_count = comparison.untested_unknown_policy_count
        changed_count = comparison.changed_count
        if not self.has_baseline:  # every block is then a change, even if nothing was scored
            changed_count -= unreadable_count + unknown_policy_count
        # A damaged input or a failed call may hide a change, so each counts as one.
        failed_counts = {
            "changed": changed_count,
            "with a failed remote call": comparison.degraded_count,
            "invalid": comparison.invalid_count,
            "with no created_at": self.undated_count,
        }
        # Ordinary traffic has some of these under any policy, for example from worker lag.
        excluded_counts = {"with no readable answer": unreadable_count}
        baseline_counts = excluded_counts if self.baseline_kind == "recorded" else failed_counts
        baseline_counts["with no baseline"] = comparison.no_baseline_count
        baseline_counts["with no matching policy"] = unknown_policy_count
        failed_count, excluded_count = sum(failed_counts.values()), sum(excluded_counts.values())
        event_count = comparison.event_count + comparison.invalid_count + self.undated_count
        included_count = event_count - excluded_count
        if (
            max_change_rate is not None
            and included_count
            and failed_count / included_count > max_change_rate
        ):
            cause = "changed"
            if failed_count > changed_count:
                cause = f"changed or could not be compared ({_format_counts(failed_counts)})"
            yield (
                f"{format_count(failed_count)} of {format_quantity(included_count, 'event')} "
                f"({format_percentage(failed_count, included_count)}) {cause}, "
                f"and the limit is {format_percentage(max_change_rate)}"
            )
        if excluded_count > included_count:
            yield (
                f"more than half of the {format_quantity(event_count, 'event')} did not test the "
                f"policy ({_format_counts(excluded_counts)})"
            )

    def _format_baseline(self) -> Iterator[str]:
        yield f"Baseline  {self.baseline}"
        fingerprint_counts = self.comparison.old_fingerprints
        for fingerprint, count in fingerprint_counts.most_common(_MAX_TERMINAL_POLICIES):
            yield f"          {format_count(count)} under {self.describe_old_policy(fingerprint)}"
        if len(fingerprint_counts) > _MAX_TERMINAL_POLICIES:
            yield f"          and {len(fingerprint_counts) - _MAX_TERMINAL_POLICIES} more policies"

    def _format_totals(self) -> Iterator[str]:
        comparison, compared_count = self.comparison, self.comparison.compared_count
        if compared_count:
            old_rate = format_percentage(comparison.old_stopped_count, compared_count)
            new_rate = format_percentage(comparison.new_stopped_count, compared_count)
            heading = "Changed" if self.has_baseline else "Stopped"
            yield f"{heading}   {format_ratio(comparison.changed_count, compared_count)}"
            for name, count in self.list_changed_policies():
                ratio = format_ratio(count, comparison.compared_by_policy[name])
                yield f"          {ratio} under {name or 'no policy name'}"
            if self.has_baseline:
                yield f"Stopped   {old_rate} before, {new_rate} after"
                yield from self._format_directions()
        else:
            yield f"Nothing could be {'compared' if self.has_baseline else 'scored'}."
        if comparison.event_count:
            yield f"Unscored  {format_ratio(self.coverage.unscored_count, comparison.event_count)}"
        for name, count in self.coverage.unscored_counts_by_threshold.items():
            yield f"          {format_count(count)} for {name}"

    def _format_directions(self) -> Iterator[str]:
        for direction in DIRECTIONS:
            count, total = self.comparison.get_share(direction)
            yield (
                f"          {format_count(count)} of {format_count(total)} {direction.old_state} "
                f"({format_percentage(count, total)}) are now {direction.new_state}"
            )

    def _format_changes(self) -> Iterator[str]:
        for transition, count in self.comparison.list_transitions():
            yield ""
            yield f"{format_count(count):>9} {self._format_transition(*transition)}"
            for cause, cause_count in self.comparison.list_causes(transition):
                yield f"{format_count(cause_count):>9}   {cause}"
        if self.examples:
            yield ""
            yield "For example"
        for change in self.examples[:_MAX_TERMINAL_EXAMPLES]:
            description = self._format_transition(change.old.outcome, change.new.outcome)
            yield from format_example(change, description, get_causes(change.old, change.new))

    def _format_transition(self, old_outcome: str, new_outcome: str) -> str:
        return f"{old_outcome} -> {new_outcome}" if self.has_baseline else new_outcome

    def _format_histograms(self) -> Iterator[str]:
        if not (histograms := [*self.histograms.items()][:_MAX_TERMINAL_HISTOGRAMS]):
            return
        bin_count = len(histograms[0][1])
        rows = [["Scores from", *(f"{index / bin_count:g}" for index in range(bin_count))]]
        rows += ([f"  {name}", *map(format_count, counts)] for name, counts in histograms)
        yield ""
        yield from format_table(rows)


def describe_policy(policy: PolicyStamp) -> str:
    return f"{policy.name} {policy.version} ({policy.fingerprint})"


def _format_counts(counts_by_label: dict[str, int]) -> str:
    return ", ".join(f"{format_count(n)} {label}" for label, n in counts_by_label.items() if n)
