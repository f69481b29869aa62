"""Compares each group's current period with its baseline, and determines which have drifted."""

from dataclasses import dataclass
from typing import NamedTuple

from scoregate_processor.report.text import escape_unprintable
from scoregate_processor.stats.baselines import Baseline, select_baselines
from scoregate_processor.stats.intervals import (
    Estimate,
    average_estimates,
    estimate_mean,
    estimate_rate,
)
from scoregate_processor.stats.summary import (
    MAX_SCORE,
    METRIC_NAMES,
    GroupSummary,
    SegmentStatistics,
)
from scoregate_processor.storage.segments import Segment

STOP_RATE = "stop_rate"  # a measure; the others are the metrics' mean scores
MODEL_KEYS = ("response_model", "model")
# The probability that any interval of a run misses its true change.
FAMILY_ERROR_RATE = 0.01
MAX_NAMED_SEGMENT_COUNT = 3  # of the replaced ones, in the output for a group


class DriftCriteria(NamedTuple):
    min_rate_change: float = 0.02
    min_score_change: float = 2.0
    is_worse_only: bool = False
    version_keys: tuple[str, ...] = MODEL_KEYS


class Change(NamedTuple):
    previous_value: float
    current_value: float
    difference: Estimate
    is_drift: bool


class GroupComparison(NamedTuple):
    segments: tuple[Segment, ...]  # several if their current periods are combined
    replaced_segments: list[Segment]
    baseline_count: int
    current_count: int
    changes: dict[str, Change]  # by measure

    @property
    def has_drift(self) -> bool:
        return any(change.is_drift for change in self.changes.values())


@dataclass
class Comparison:
    criteria: DriftCriteria
    current_count: int
    previous_count: int
    groups: dict[Segment, GroupComparison]  # only those that have both periods, largest first
    missing_keys: list[str]

    def list_drifted_segments(self) -> list[Segment]:
        return [segment for segment, group in self.groups.items() if group.has_drift]

    def describe_missing_data(self) -> str | None:
        """Return what prevents the comparison, which must not be mistaken for no drift."""
        if self.current_count and self.previous_count:
            if self.missing_keys:
                return f"no decision of the current period has {format_keys(self.missing_keys)}"
            return None if self.groups else "no group has decisions in both periods"
        if self.current_count or self.previous_count:
            return f"the {'previous' if self.current_count else 'current'} period has no decisions"
        return "neither period has decisions"


def format_keys(keys: list[str]) -> str:
    return escape_unprintable(" or ".join(keys))


def compare_periods(statistics: SegmentStatistics, criteria: DriftCriteria) -> Comparison:
    samples = [
        _collect_samples(statistics, baseline)
        for baseline in select_baselines(statistics, criteria.version_keys)
    ]
    # Bonferroni: the stop rates share half of the error rate, and the scores the other half.
    rate_tail, score_tail = (
        FAMILY_ERROR_RATE / (4 * max(1, interval_count))
        for interval_count in (len(samples), sum(len(s.metric_names) for s in samples))
    )
    comparisons: dict[Segment, GroupComparison] = {}
    for baseline, previous, current, metric_names in samples:
        changes = {}
        for measure, tail in (
            {STOP_RATE: rate_tail} | dict.fromkeys(metric_names, score_tail)
        ).items():
            estimates = (_estimate_measure(measure, s, tail) for s in (previous, [(1.0, current)]))
            changes[measure] = _build_change(measure, criteria, *estimates)
        comparison = GroupComparison(
            baseline.segments,
            baseline.list_replaced_segments(),
            sum(summary.count for _, summary in previous),
            current.count,
            changes,
        )
        comparisons |= dict.fromkeys(baseline.segments, comparison)
    return Comparison(
        criteria,
        sum(group.current.count for group in statistics.groups.values()),
        sum(group.previous.count for group in statistics.groups.values()),
        {s: comparisons[s] for s in statistics.list_segments() if s in comparisons},
        statistics.list_missing_keys(),
    )


class _Samples(NamedTuple):
    baseline: Baseline
    previous: list[tuple[float, GroupSummary]]  # with their weights
    current: GroupSummary
    metric_names: list[str]  # those that both periods have


def _collect_samples(statistics: SegmentStatistics, baseline: Baseline) -> _Samples:
    previous = [(weight, statistics.groups[s].previous) for s, weight in baseline.weights.items()]
    current = statistics.groups[baseline.segments[0]].current
    if len(baseline.segments) > 1:
        current = GroupSummary()
        for segment in baseline.segments:
            current.add_summary(statistics.groups[segment].current)
    previous_names = {name for _, summary in previous for name in summary.scores}
    names = [name for name in METRIC_NAMES if name in previous_names and name in current.scores]
    return _Samples(baseline, previous, current, names)


def _estimate_measure(
    measure: str, summaries: list[tuple[float, GroupSummary]], tail_probability: float
) -> Estimate:
    estimates = []
    for weight, summary in summaries:
        if measure == STOP_RATE:
            rate = estimate_rate(summary.stopped_count, summary.count, tail_probability)
            estimates.append((weight, rate))
        elif scores := summary.scores.get(measure):
            count = scores.count
            mean = estimate_mean(scores.mean, scores.variance, count, MAX_SCORE, tail_probability)
            estimates.append((weight * count / summary.count, mean))
    return average_estimates(estimates)


def _build_change(
    measure: str, criteria: DriftCriteria, previous: Estimate, current: Estimate
) -> Change:
    difference, is_rate = current.subtract_estimate(previous), measure == STOP_RATE
    min_change = criteria.min_rate_change if is_rate else criteria.min_score_change
    has_risen, has_fallen = difference.low > min_change, difference.high < -min_change
    is_worse = has_risen if is_rate else has_fallen
    is_drift = is_worse if criteria.is_worse_only else has_risen or has_fallen
    return Change(previous.value, current.value, difference, is_drift)
