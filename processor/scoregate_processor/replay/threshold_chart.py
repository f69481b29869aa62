"""The data of a threshold's two charts: the score's histogram and the block rate curve."""

from collections.abc import Sequence
from typing import NamedTuple

from scoregate_processor.replay.score_distribution import ScoreDistribution
from scoregate_processor.replay.thresholds import Threshold, find_definition
from scoregate_processor.report.plot import Marker, compute_ticks
from scoregate_processor.report.text import format_percentage
from scoregate_schemas.codec import Body

_MAX_BIN_COUNT = 50
_CURVE_STEP_COUNT = 200


class ThresholdChart(NamedTuple):
    threshold: Threshold
    is_changed: bool
    x_range: tuple[float, float]
    bin_counts: list[int]
    histogram_markers: list[Marker]
    block_rates: list[float]
    curve_markers: list[Marker]


def build_threshold_chart(
    distribution: ScoreDistribution, old_documents: Sequence[Body]
) -> ThresholdChart | None:
    """Return None if there is nothing to plot, as for an assertion that only passes or fails."""
    threshold, scores = distribution.threshold, distribution.score_counts.keys()
    old_values = _list_old_values(threshold, old_documents)
    values = [value for value in dict.fromkeys([*old_values, threshold.value]) if value is not None]
    is_binary = threshold.kind == "assertion" and scores <= {0, 100}
    if not scores or is_binary or not (values or threshold.kind == "metric"):
        return None
    is_changed = any(value != threshold.value for value in old_values)
    x_max, bin_count = 1.0, _MAX_BIN_COUNT
    if threshold.kind == "length":
        x_max = _compute_length_axis_max(distribution, values)
        bin_count = int(min(bin_count, x_max))
    markers = []
    for value in values:
        css_class = "new" if value == threshold.value else "old"
        label = f"{css_class if is_changed else 'threshold'} {value:g}"
        markers.append(Marker(value, label, css_class))
    curve_values = (x_max * step / _CURVE_STEP_COUNT for step in range(_CURVE_STEP_COUNT + 1))
    return ThresholdChart(
        threshold,
        is_changed,
        x_range=(0, x_max),
        bin_counts=distribution.compute_histogram(x_max, bin_count),
        histogram_markers=markers,
        block_rates=distribution.compute_block_rates(curve_values),
        curve_markers=[
            marker._replace(label=f"{marker.label}: {format_percentage(rate)}")
            for marker, rate in zip(markers, distribution.compute_block_rates(values), strict=True)
        ],
    )


def _list_old_values(threshold: Threshold, old_documents: Sequence[Body]) -> list[float | None]:
    definitions = [find_definition(document, threshold) for document in old_documents]
    if threshold.kind != "assertion":
        return definitions
    # An assertion without `threshold` has its type's default, which the document does not give.
    return [entry["threshold"] for entry in definitions if entry and "threshold" in entry]


def _compute_length_axis_max(distribution: ScoreDistribution, values: list[float]) -> float:
    """Return five round steps that cover `values` and 90% of the answers."""
    min_length = max(distribution.compute_percentile(0.9), 1.25 * max(values))
    return 5 * compute_ticks(min_length / 5, 1)[-1]
