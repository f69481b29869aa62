"""The cells and sentences that describe statistics, for the terminal and the audit report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scoregate_processor.report.text import (
    format_count,
    format_percentage,
    format_quantity,
    format_timestamp,
)
from scoregate_processor.stats.comparison import (
    FAMILY_ERROR_RATE,
    MAX_NAMED_SEGMENT_COUNT,
    STOP_RATE,
    Change,
    Comparison,
    GroupComparison,
    format_keys,
)
from scoregate_processor.stats.summary import METRIC_NAMES, GroupSummary, SegmentStatistics
from scoregate_processor.storage.segments import Segment, format_segment, format_segment_value

_NO_VALUE = "-"
_PERCENTS = (5, 50, 95)
_MAX_DESCRIBED_GROUP_COUNT = 10


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


class Finding(NamedTuple):
    group: str
    changes: list[str]


def build_summary_table(statistics: SegmentStatistics, segments: Sequence[Segment]) -> Table:
    summaries = [statistics.groups[segment].current for segment in segments]
    metric_names = [name for name in METRIC_NAMES if any(name in s.scores for s in summaries)]
    rows = [
        [
            *map(format_segment_value, segment),
            format_count(summary.count),
            format_count(summary.stopped_count),
            format_percentage(summary.stopped_count, summary.count),
            *(_format_percentiles(summary, name) for name in metric_names),
        ]
        for segment, summary in zip(segments, summaries, strict=True)
    ]
    return Table([*statistics.keys, "decisions", "stopped", "stop rate", *metric_names], rows)


def build_comparison_table(
    statistics: SegmentStatistics, comparison: Comparison, segments: Sequence[Segment]
) -> Table:
    """Of the scores it has only the aggregate. `describe_drift` names each that has drifted."""
    has_aggregate = any("aggregate" in group.changes for group in comparison.groups.values())
    measures = [STOP_RATE, "aggregate"] if has_aggregate else [STOP_RATE]
    rows = []
    for segment in segments:
        group, compared = statistics.groups[segment], comparison.groups.get(segment)
        previous_count = compared.baseline_count if compared else group.previous.count
        current_count = compared.current_count if compared else group.current.count
        counts = f"{format_count(previous_count)} → {format_count(current_count)}"
        cells_by_measure = {STOP_RATE: [_format_rates(group.previous, group.current), _NO_VALUE]}
        for measure, change in compared.changes.items() if compared else ():
            cells_by_measure[measure] = [
                _format_values(measure, change),
                _format_difference(measure, change),
            ]
        row = [*map(format_segment_value, segment), _format_status(compared, group.current), counts]
        for measure in measures:
            row += cells_by_measure.get(measure, [_NO_VALUE] * 2)
        rows.append(row)
    headings = [text for measure in measures for text in (_format_measure(measure), "change")]
    return Table([*statistics.keys, "result", "decisions", *headings], rows)


def describe_percentiles(statistics: SegmentStatistics) -> Iterator[str]:
    if any(group.current.scores for group in statistics.groups.values()):
        yield f"Scores are the percentiles {'/'.join(map(str, _PERCENTS))}, from 0 to 100."


def describe_missing_keys(statistics: SegmentStatistics) -> str | None:
    keys = statistics.list_missing_keys()
    return f"No decision has {format_keys(keys)}: check --by." if keys else None


def describe_periods(statistics: SegmentStatistics) -> str:
    since, until, boundary = (time and format_timestamp(time) for time in statistics.time_range)
    return (
        f"Events from {boundary} to {until}, compared with those from {since}. Changes are in "
        f"points of 100, with intervals that all hold with {1 - FAMILY_ERROR_RATE:.0%} confidence."
    )


def describe_result(statistics: SegmentStatistics, comparison: Comparison) -> str:
    cause = comparison.describe_missing_data()
    if not comparison.groups:
        return f"Nothing was compared: {cause}."
    drifted_count = format_count(len(comparison.list_drifted_segments()))
    result = f"Drift in {drifted_count} of {format_quantity(len(comparison.groups), 'group')}."
    if uncompared_count := len(statistics.groups) - len(comparison.groups):
        uncompared = format_quantity(uncompared_count, "group")
        result += f" Not compared: {uncompared} with decisions in only one period."
    return f"{result} The comparison is incomplete: {cause}." if cause else result


def describe_drift(statistics: SegmentStatistics, comparison: Comparison) -> Iterator[Finding]:
    """Describe the largest groups that have drifted."""
    segments = comparison.list_drifted_segments()
    for segment in segments[:_MAX_DESCRIBED_GROUP_COUNT]:
        compared = comparison.groups[segment]
        descriptions = [
            f"{_format_measure(measure)} {_format_values(measure, change)}: "
            + _format_difference(measure, change)
            for measure, change in compared.changes.items()
            if change.is_drift
        ]
        baseline = _describe_baseline(segment, compared)
        yield Finding(format_segment(statistics.keys, segment) + baseline, descriptions)
    if len(segments) > _MAX_DESCRIBED_GROUP_COUNT:
        yield Finding(f"and {format_count(len(segments) - _MAX_DESCRIBED_GROUP_COUNT)} more", [])


def _describe_baseline(segment: Segment, comparison: GroupComparison) -> str:
    if not (replaced_segments := comparison.replaced_segments):
        return ""
    names = [
        " ".join(
            format_segment_value(old)
            for old, new in zip(replaced, segment, strict=True)
            if old != new
        )
        for replaced in replaced_segments[:MAX_NAMED_SEGMENT_COUNT]
    ]
    if omitted_count := len(replaced_segments) - len(names):
        names.append(f"{format_count(omitted_count)} more")
    other_count = len(comparison.segments) - 1
    others = f"with {format_quantity(other_count, 'other group')}, " if other_count else ""
    return f" ({others}gained traffic from {', '.join(names)})"


def _format_status(comparison: GroupComparison | None, current: GroupSummary) -> str:
    if comparison is None:
        return "no baseline" if current.count else "no traffic"
    status = "drift" if comparison.has_drift else "no drift"
    if len(comparison.segments) > 1:
        return f"{status} (combined)"
    return f"{status} (rollout)" if comparison.replaced_segments else status


def _format_percentiles(summary: GroupSummary, metric_name: str) -> str:
    scores = summary.scores.get(metric_name)
    return "/".join(map(str, scores.compute_percentiles(_PERCENTS))) if scores else _NO_VALUE


def _format_measure(measure: str) -> str:
    return "stop rate" if measure == STOP_RATE else f"mean {measure}"


def _format_rates(*summaries: GroupSummary) -> str:
    return " → ".join(format_percentage(s.stopped_count, s.count) for s in summaries)


def _format_values(measure: str, change: Change) -> str:
    format_value = format_percentage if measure == STOP_RATE else "{:.1f}".format
    return f"{format_value(change.previous_value)} → {format_value(change.current_value)}"


def _format_difference(measure: str, change: Change) -> str:
    scale = 100 if measure == STOP_RATE else 1
    return "{:+z.1f} [{:+z.1f}, {:+z.1f}]".format(*(scale * value for value in change.difference))
