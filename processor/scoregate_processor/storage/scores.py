"""Reads a decision's metric scores, for scans in which `list_check_results` would be too slow."""

from collections.abc import Iterable
from typing import Any

from scoregate_schemas import Decision
from scoregate_schemas.metric_definitions import AGGREGATE_COMPONENTS, METRICS_BY_NAME

NEAR_MISS_POINTS = 10

_NUMBER_TYPES = (int, float)
_NAMES_BY_THRESHOLD_KEY = {metric.threshold_key: name for name, metric in METRICS_BY_NAME.items()}


def read_scores(decision: Decision) -> dict[str, float]:
    """Return the percentages by metric name."""
    return {
        name: score
        for name, score in _get_section(decision.details, "metrics").items()
        if type(score) in _NUMBER_TYPES and name not in AGGREGATE_COMPONENTS
    }


def list_scores(details: dict[str, Any], metric_names: Iterable[str]) -> list[float | None]:
    scores: Iterable[Any] = map(_get_section(details, "metrics").get, metric_names)
    return [float(score) if type(score) in _NUMBER_TYPES else None for score in scores]


def read_threshold(decision: Decision, metric_name: str) -> float | None:
    if (metric := METRICS_BY_NAME.get(metric_name)) is None:
        return None
    threshold = _get_section(decision.details, "thresholds").get(metric.threshold_key)
    return threshold if type(threshold) in _NUMBER_TYPES else None


def has_near_miss_score(decision: Decision) -> bool:
    """Whether a metric or an assertion scored less than `NEAR_MISS_POINTS` over its threshold."""
    scores = _get_section(decision.details, "metrics")
    for key, threshold in _get_section(decision.details, "thresholds").items():
        if _is_near_miss(scores.get(_NAMES_BY_THRESHOLD_KEY.get(key, "")), threshold):
            return True
    assertions = decision.details.get("assertions")
    for entry in assertions if type(assertions) is list else ():
        # Most assertions score only 0 or 100, and the sink calls this for every row.
        is_graded = type(entry) is dict and entry.get("score") != 100
        if is_graded and _is_near_miss(entry.get("score"), entry.get("threshold")):
            return True
    return False


def _is_near_miss(score: Any, threshold: Any) -> bool:
    is_numeric = type(score) in _NUMBER_TYPES and type(threshold) in _NUMBER_TYPES
    return is_numeric and 0 < threshold <= score < min(threshold + NEAR_MISS_POINTS, 100)


def _get_section(details: dict[str, Any], key: str) -> dict[str, Any]:
    section = details.get(key)
    return section if isinstance(section, dict) else {}
