"""Renders charts as `<figure>` elements.

A CSS class sets the colour: allow, block, fallback, old, new or plain.
"""

from collections.abc import Sequence
from math import ceil
from statistics import median
from typing import NamedTuple

from markupsafe import Markup

from scoregate_processor.report.plot import Marker, Plot, compute_ticks
from scoregate_processor.report.text import format_count, format_percentage

__all__ = [
    "Marker",
    "RateBucket",
    "Series",
    "compute_max_rate",
    "render_histogram",
    "render_line_chart",
    "render_rate_bars",
    "render_stacked_bars",
]

MIN_RELIABLE_COUNT = 20  # a rate among fewer is mostly noise

_HALF_WIDTH_SIZE, _FULL_WIDTH_SIZE = (480, 200), (980, 220)
_THIRD_WIDTH_SIZE = 320, 140


class Series(NamedTuple):
    label: str
    values: Sequence[float]
    css_class: str = "plain"


class RateBucket(NamedTuple):
    stopped_count: int
    total_count: int


def render_histogram(
    title: str,
    bin_counts: Sequence[float],
    markers: Sequence[Marker] = (),
    x_range: tuple[float, float] = (0, 1),
) -> Markup:
    """The bins have equal widths and cover `x_range`."""
    ticks = compute_ticks(max(bin_counts, default=0), 1)
    # Scores often concentrate in one or two bins, which would hide the tail that thresholds cut.
    is_skewed = ticks[-1] >= 200 and ticks[-1] > 20 * median(filter(None, bin_counts))
    if is_skewed:
        ticks = [ticks[-1] * fraction for fraction in (0, 0.05, 0.25, 1)]
    plot = Plot(_HALF_WIDTH_SIZE, x_range, ticks, _format_compact_number, 0.5 if is_skewed else 1)
    for index, count in enumerate(bin_counts):
        if count:
            low, high = (_map_fraction(x_range, i / len(bin_counts)) for i in (index, index + 1))
            tooltip = f"{low:g} to {high:g}: {format_count(count)}"
            plot.add_bar((low, high), (0, count), "plain", tooltip)
    _add_x_axis(plot, x_range, markers)
    return plot.render_figure(title, [("square-root scale", "plain")] if is_skewed else [])


def render_line_chart(
    title: str,
    rates: Sequence[float],
    markers: Sequence[Marker] = (),
    x_range: tuple[float, float] = (0, 1),
) -> Markup:
    """`rates` are fractions from 0 to 1, sampled at equal steps across `x_range`."""
    ticks = compute_ticks(max(rates, default=0), 0.001)
    plot = Plot(_HALF_WIDTH_SIZE, x_range, ticks, format_percentage)
    step_count = max(1, len(rates) - 1)
    points = " ".join(
        f"{plot.scale_x(_map_fraction(x_range, index / step_count)):.1f},{plot.scale_y(rate):.1f}"
        for index, rate in enumerate(rates)
    )
    plot.add_element("polyline", points=points, class_="curve")
    _add_x_axis(plot, x_range, markers)
    return plot.render_figure(title)


def render_stacked_bars(title: str, labels: Sequence[str], series: Sequence[Series]) -> Markup:
    """Draw one bar for each label, across the full page width. The first series is lowest."""
    columns = list(zip(*(entry.values for entry in series), strict=True))
    ticks = compute_ticks(max(map(sum, columns), default=0), 1)
    plot = Plot(_FULL_WIDTH_SIZE, (0, len(labels)), ticks, _format_compact_number)
    for index, column in enumerate(columns):
        bottom = 0.0
        for entry, count in zip(series, column, strict=True):
            if count:
                tooltip = f"{labels[index]}, {entry.label}: {format_count(count)}"
                plot.add_bar((index, index + 1), (bottom, bottom + count), entry.css_class, tooltip)
                bottom += count
    label_step = ceil(len(labels) / 8) or 1
    for index in range(label_step // 2, len(labels) - label_step // 3, label_step):
        plot.add_x_label(index + 0.5, labels[index])
    return plot.render_figure(title, [(entry.label, entry.css_class) for entry in series])


def compute_max_rate(charts: Sequence[Sequence[RateBucket]]) -> float:
    """Return a shared limit for `render_rate_bars`. Noise in small buckets does not raise it."""
    rates = [0.0]
    for buckets in charts:
        rates += [stopped / total for stopped, total in buckets if total >= MIN_RELIABLE_COUNT]
        rates.append(
            sum(b.stopped_count for b in buckets) / (sum(b.total_count for b in buckets) or 1)
        )
    return max(rates)


def render_rate_bars(
    title: str,
    subtitle: str,
    labels: Sequence[str],
    buckets: Sequence[RateBucket],
    max_rate: float,
    markers: Sequence[Marker] = (),
    css_class: str = "plain",
    baseline_rate: float | None = None,
) -> Markup:
    """Draw a bar for each bucket that is not empty. A small bucket's has the class `faint`."""
    ticks = compute_ticks(max_rate, 0.01)
    plot = Plot(_THIRD_WIDTH_SIZE, (0, len(labels)), ticks, format_percentage)
    for index, (label, (stopped, total)) in enumerate(zip(labels, buckets, strict=True)):
        if total:
            tooltip = f"{label}: {format_percentage(stopped, total)} of {format_count(total)}"
            bar_class = css_class + " faint" * (total < MIN_RELIABLE_COUNT)
            plot.add_bar(
                (index, index + 1), (0, min(stopped / total, ticks[-1])), bar_class, tooltip
            )
    if baseline_rate is not None:
        y = plot.scale_y(baseline_rate)
        points = " ".join(f"{plot.scale_x(x):.1f},{y:.1f}" for x in (0, len(labels)))
        plot.add_element("polyline", points=points, class_="baseline")
    for index in {len(labels) * sixth // 6 for sixth in (1, 3, 5)}:
        plot.add_x_label(index + 0.5, labels[index])
    plot.add_markers(markers)
    return plot.render_figure(title, [(subtitle, css_class)])


def _add_x_axis(plot: Plot, x_range: tuple[float, float], markers: Sequence[Marker]) -> None:
    for index in range(6):
        value = _map_fraction(x_range, index / 5)
        plot.add_x_label(value, f"{value:g}")
    plot.add_markers(markers)


def _map_fraction(value_range: tuple[float, float], fraction: float) -> float:
    low, high = value_range
    return low + (high - low) * fraction


def _format_compact_number(number: float) -> str:
    if number >= 1e6:
        return f"{number / 1e6:g}M"
    return f"{number / 1e3:g}k" if number >= 1e3 else f"{number:g}"
