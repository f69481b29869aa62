"""The output of `audit stats --json`."""

from scoregate_processor.report.text import format_timestamp
from scoregate_processor.stats.comparison import (
    FAMILY_ERROR_RATE,
    MAX_NAMED_SEGMENT_COUNT,
    STOP_RATE,
    Change,
    Comparison,
    GroupComparison,
)
from scoregate_processor.stats.summary import METRIC_NAMES, GroupSummary, SegmentStatistics
from scoregate_processor.storage.segments import encode_segment
from scoregate_schemas.codec import Body

_PERCENTS = (5, 25, 50, 75, 95)
_DECIMAL_PLACES = 6


def encode_statistics(statistics: SegmentStatistics, comparison: Comparison | None) -> Body:
    since, until, boundary = (t and format_timestamp(t, "auto") for t in statistics.time_range)
    groups = []
    for segment in statistics.list_segments():
        group = statistics.groups[segment]
        entry = {"key": encode_segment(statistics.keys, segment), **_encode_summary(group.current)}
        if comparison:
            entry["previous"] = _encode_summary(group.previous)
            entry |= _encode_group_comparison(statistics.keys, comparison.groups.get(segment))
        groups.append(entry)
    result: Body = {"since": boundary or since, "until": until, "groups": groups}
    if comparison:
        result["comparison"] = {
            "previous_since": since,
            "confidence": 1 - FAMILY_ERROR_RATE,
            "compared_group_count": len(comparison.groups),
            "drifted_group_count": len(comparison.list_drifted_segments()),
            "missing_data": comparison.describe_missing_data(),
        }
    return result


def _encode_summary(summary: GroupSummary) -> Body:
    scores_by_metric = {}
    for name in filter(summary.scores.__contains__, METRIC_NAMES):
        scores = summary.scores[name]
        percentiles = zip(_PERCENTS, scores.compute_percentiles(_PERCENTS), strict=True)
        scores_by_metric[name] = {
            "count": scores.count,
            "mean": round(scores.mean, _DECIMAL_PLACES),
            **{f"p{percent}": score for percent, score in percentiles},
        }
    return {
        "count": summary.count,
        "stopped_count": summary.stopped_count,
        "stop_rate": summary.stop_rate,
        "scores": scores_by_metric,
    }


def _encode_group_comparison(keys: tuple[str, ...], comparison: GroupComparison | None) -> Body:
    if comparison is None:
        return {"drifted": False, "change": None}
    changes = {measure: _encode_change(change) for measure, change in comparison.changes.items()}
    return {
        "drifted": comparison.has_drift,
        "change": {
            "baseline_count": comparison.baseline_count,
            "current_count": comparison.current_count,
            "replaced": [
                encode_segment(keys, s)
                for s in comparison.replaced_segments[:MAX_NAMED_SEGMENT_COUNT]
            ],
            STOP_RATE: changes.pop(STOP_RATE),
            "scores": changes,
        },
    }


def _encode_change(change: Change) -> Body:
    difference, low, high = (round(value, _DECIMAL_PLACES) for value in change.difference)
    return {
        "baseline": round(change.previous_value, _DECIMAL_PLACES),
        "difference": difference,
        "interval": [low, high],
        "drifted": change.is_drift,
    }
