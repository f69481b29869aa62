"""Aggregates the audit report's section on segments. No I/O."""

from datetime import datetime

from scoregate_processor.audit.timeline import SegmentTimeline
from scoregate_processor.report.audit import SegmentChart, SegmentSection
from scoregate_processor.report.text import format_percentage, format_quantity
from scoregate_processor.stats import text_output
from scoregate_processor.stats.comparison import (
    STOP_RATE,
    Comparison,
    DriftCriteria,
    compare_periods,
)
from scoregate_processor.stats.intervals import estimate_rate
from scoregate_processor.stats.summary import (
    MAX_CLOCK_SKEW,
    SegmentStatistics,
    TooManyGroupsError,
    get_event_time,
)
from scoregate_processor.storage.segments import Segment, format_segment_value
from scoregate_schemas import Decision

_MAX_CHART_COUNT = 12
_MAX_ROW_COUNT = 30
_MIN_RECENT_SHARE = 0.8  # of the events, at which the charts omit the others


class SegmentAggregator:
    """It compares two periods if the time range of `statistics` has a boundary.

    It takes decisions in ascending order of time.
    """

    def __init__(self, statistics: SegmentStatistics, criteria: DriftCriteria) -> None:
        self._statistics, self._criteria = statistics, criteria
        self._timeline = SegmentTimeline()
        # Without imported history and wrong clocks, which would widen the buckets of all events.
        self._recent_timeline = SegmentTimeline()
        self._first_decision_time: datetime | None = None
        self._error_message: str | None = None

    @property
    def is_comparison(self) -> bool:
        return self._statistics.time_range.boundary is not None

    def add_decision(self, decision: Decision) -> None:
        if self._error_message:
            return
        try:
            segment = self._statistics.add_decision(decision)
        except TooManyGroupsError as error:  # callers choose the names, and must not stop a report
            self._error_message = f"This section is omitted: {error}."
            return
        if segment is None:
            return
        time = get_event_time(decision)
        self._first_decision_time = self._first_decision_time or decision.decided_at
        self._timeline.add_outcome(time, segment, decision.outcome)
        if max(self._first_decision_time - time, time - decision.decided_at) <= MAX_CLOCK_SKEW:
            self._recent_timeline.add_outcome(time, segment, decision.outcome)

    def build_section(self) -> SegmentSection:
        statistics = self._statistics
        section = SegmentSection(statistics.keys, warning=self._error_message)
        if self._error_message:
            return section
        drifted_segments: list[Segment] = []
        comparison = None
        if self.is_comparison:
            comparison = compare_periods(statistics, self._criteria)
            drifted_segments = comparison.list_drifted_segments()
        segments = self._rank_segments(drifted_segments)[:_MAX_ROW_COUNT]
        if comparison:
            table = text_output.build_comparison_table(statistics, comparison, segments)
            section.notes.append(text_output.describe_periods(statistics))
            section.result = text_output.describe_result(statistics, comparison)
            section.findings = list(text_output.describe_drift(statistics, comparison))
            section.is_result_warning = bool(drifted_segments or comparison.describe_missing_data())
        else:
            table = text_output.build_summary_table(statistics, segments)
            section.warning = text_output.describe_missing_keys(statistics)
            section.notes += text_output.describe_percentiles(statistics)
        section.headings, section.rows = table
        section.drifted_row_count = len(drifted_segments)
        section.segment_count = len(statistics.groups)
        if charted_segments := segments[:_MAX_CHART_COUNT]:
            timeline = self._select_timeline()
            axis, counts = timeline.list_counts(charted_segments, statistics.time_range)
            omitted_count = self._timeline.decision_count - timeline.decision_count
            section.axis = axis._replace(omitted_count=axis.omitted_count + omitted_count)
            section.charts = [
                SegmentChart(
                    *self._describe_segment(segment),
                    buckets,
                    segment in drifted_segments,
                    _get_baseline_rate(comparison, segment),
                )
                for segment, buckets in zip(charted_segments, counts, strict=True)
            ]
        return section

    def _select_timeline(self) -> SegmentTimeline:
        min_count = _MIN_RECENT_SHARE * self._timeline.decision_count
        if self.is_comparison or self._recent_timeline.decision_count < min_count:
            return self._timeline
        return self._recent_timeline

    def _rank_segments(self, drifted_segments: list[Segment]) -> list[Segment]:
        """Drifted, then the largest, then those whose stop rate is most certainly high."""
        by_size = self._statistics.list_segments()
        if len(by_size) <= _MAX_CHART_COUNT:
            return list(dict.fromkeys([*drifted_segments, *by_size]))

        def compute_min_rate(segment: Segment) -> float:
            summary = self._statistics.groups[segment].current
            return summary.count and estimate_rate(summary.stopped_count, summary.count, 0.001).low

        by_rate = sorted(by_size, key=compute_min_rate, reverse=True)
        return list(dict.fromkeys([*drifted_segments, *by_size[: _MAX_CHART_COUNT // 2], *by_rate]))

    def _describe_segment(self, segment: Segment) -> tuple[str, str]:
        group = self._statistics.groups[segment]
        count = group.previous.count + group.current.count
        rate = format_percentage(group.previous.stopped_count + group.current.stopped_count, count)
        title = " · ".join(map(format_segment_value, segment))
        return title, f"{rate} of {format_quantity(count, 'decision')}"


def _get_baseline_rate(comparison: Comparison | None, segment: Segment) -> float | None:
    compared = comparison.groups.get(segment) if comparison else None
    return compared.changes[STOP_RATE].previous_value if compared else None
