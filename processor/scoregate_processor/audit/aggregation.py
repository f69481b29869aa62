"""Aggregates decisions for the report, in one pass. No I/O."""

from collections.abc import Iterable, Iterator

from scoregate_processor.audit.search import AuditEntry, DecisionFilter
from scoregate_processor.audit.segment_section import SegmentAggregator
from scoregate_processor.audit.timeline import Timeline
from scoregate_processor.report.audit import BIN_COUNT, AuditStatistics, DecisionGroup
from scoregate_processor.report.live_comparison import ComparedDecision, LiveComparison
from scoregate_processor.report.outcomes import get_effect
from scoregate_processor.report.text import format_policy, format_timestamp
from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_processor.storage.scores import read_scores, read_threshold
from scoregate_processor.storage.terms import list_reasons, list_unenforced_failures
from scoregate_schemas import Decision

_MAX_GROUP_COUNT = 1000  # callers choose the model names, so their number has no bound


def aggregate_entries(
    entries: Iterable[AuditEntry],
    decision_filter: DecisionFilter,
    segments: SegmentAggregator | None = None,
) -> AuditStatistics:
    """`entries` must be in ascending order of time."""
    time_subject = "events" if segments and segments.is_comparison else "decisions"
    statistics = AuditStatistics([*_describe_filter(decision_filter, time_subject)])
    timeline = Timeline()
    if decision_filter.replay_id is not None:
        statistics.replay_id, statistics.comparison = decision_filter.replay_id, LiveComparison()
    for entry in entries:
        decision, delivered, _ = entry
        effect = get_effect(decision.outcome, decision.action)
        statistics.first_time = statistics.first_time or decision.decided_at
        statistics.last_time = decision.decided_at
        timeline.add_outcome(convert_to_microseconds(decision.decided_at) // 10**6, effect)
        statistics.outcome_counts[effect] += 1
        statistics.degraded_count += decision.degraded
        if delivered:
            statistics.delivery_counts[effect, delivered] += 1
        if decision.outcome != "allow":
            statistics.reason_counts.update(set(list_reasons(decision)))
            statistics.observed_count += decision.observed
        if names := list_unenforced_failures(decision):
            statistics.unenforced_counts.update(set(names))
        _add_to_groups(statistics, decision, effect)
        if segments:
            segments.add_decision(decision)
        if statistics.comparison:
            _add_to_comparison(statistics.comparison, entry)
    statistics.bucket_width = timeline.describe_bucket_width()
    statistics.buckets = timeline.list_buckets()
    statistics.segments = segments.build_section() if segments else None
    return statistics


def _add_to_comparison(comparison: LiveComparison, entry: AuditEntry) -> None:
    if entry.live_decision is None or not entry.is_comparable:
        comparison.uncompared_count += 1
        return
    live, new = _summarize_decision(entry.live_decision), _summarize_decision(entry.decision)
    comparison.add_pair(entry.decision.event_id, live, new)


def _summarize_decision(decision: Decision) -> ComparedDecision:
    effect, stamp = get_effect(decision.outcome, decision.action), decision.policy
    # Callers choose an unknown name, so it is omitted to bound the number of policy pairs.
    policy = f"{format_policy(stamp)} ({stamp.fingerprint})" if stamp.fingerprint else "(unknown)"
    return ComparedDecision(effect, tuple(list_reasons(decision)), policy)


def _add_to_groups(statistics: AuditStatistics, decision: Decision, effect: str) -> None:
    stamp = decision.policy
    policy = _select_group(statistics.policies, format_policy(stamp), stamp.fingerprint)
    model = _select_group(statistics.models, decision.model or "(no model)", "")
    policy.outcome_counts[effect] += 1
    model.outcome_counts[effect] += 1
    for metric_name, percentage in read_scores(decision).items():
        if not 0 <= percentage <= 100:
            continue
        bin_index = min(BIN_COUNT - 1, int(percentage * BIN_COUNT / 100))
        for histogram in policy.histograms[metric_name], model.histograms[metric_name]:
            histogram.bin_counts[bin_index] += 1
            histogram.score_sum += percentage / 100
        if (threshold := read_threshold(decision, metric_name)) is not None:
            policy.histograms[metric_name].thresholds.add(threshold / 100)


def _select_group(
    groups: dict[tuple[str, str], DecisionGroup], name: str, fingerprint: str
) -> DecisionGroup:
    key = name, fingerprint
    if key not in groups and len(groups) >= _MAX_GROUP_COUNT:
        key = "(all others)", ""
    return groups.get(key) or groups.setdefault(key, DecisionGroup(*key))


def _describe_filter(decision_filter: DecisionFilter, time_subject: str) -> Iterator[str]:
    if decision_filter.replay_id is not None:
        yield f"replay {decision_filter.replay_id}"
    bounds = ("since", decision_filter.since), ("until", decision_filter.until)
    if times := [f"{label} {format_timestamp(time)}" for label, time in bounds if time]:
        yield " ".join([time_subject, *times])
    if decision_filter.is_changed:
        yield "changed outcomes"
    if decision_filter.delivered:
        yield f"delivered = {decision_filter.delivered}"
    for field, value in sorted(decision_filter.terms):
        yield f"{field.removeprefix('.')} = {value}"
