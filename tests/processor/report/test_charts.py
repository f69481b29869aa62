import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html

from scoregate_processor.report.charts import (
    Marker,
    Series,
    render_histogram,
    render_line_chart,
    render_stacked_bars,
)
from scoregate_processor.report.plot import compute_ticks
from scoregate_processor.report.text import format_percentage


def get_bar_heights(chart):
    return [float(height) for height in html.fromstring(chart).xpath("//rect/@height")]


def test_bar_heights_are_proportional_with_a_minimum_of_one_pixel():
    tall, half, rare = get_bar_heights(render_histogram("t", [1000, 500, 0, 1]))
    assert (tall, rare) == (2 * half, 1)


def test_skewed_histogram_uses_a_labelled_square_root_scale():
    chart = render_histogram("t", [10, 10, 40, 4000])
    assert "square-root scale" in chart
    assert get_bar_heights(chart)[2] == 2 * get_bar_heights(chart)[0]


def test_marker_aligns_with_the_bin_edge():
    chart = html.fromstring(render_histogram("t", [0, 5], [Marker(0.5, "new")]))
    marker, bar = chart.xpath("//line[contains(@class, 'marker')]/@x1 | //rect/@x")
    assert float(marker) == pytest.approx(float(bar), abs=1)


def test_labels_are_escaped():
    text = '"><script>'
    for chart in (
        render_line_chart(text, [0, 1], [Marker(0.5, text)]),
        render_stacked_bars(text, [text], [Series(text, [1])]),
    ):
        assert not html.fromstring(chart).xpath("//script")
        assert text in html.fromstring(chart).text_content()


def test_empty_data_renders_no_bars():
    for chart in (
        render_histogram("t", []),
        render_histogram("t", [0]),
        render_stacked_bars("t", [], []),
    ):
        assert get_bar_heights(chart) == []


@given(st.integers(0, 10**10))
def test_ticks_reach_the_maximum_in_at_most_four_steps(max_value):
    ticks = compute_ticks(max_value, 1)
    assert ticks[-1] >= max_value * (1 - 1e-9)
    assert 2 <= len(ticks) <= 5


def test_percentage_never_rounds_to_zero_or_one_hundred():
    percentages = [format_percentage(part, 10**6) for part in (0, 1, 5000, 20_000, 999_999, 10**6)]
    assert percentages == ["0%", "<0.01%", "0.50%", "2%", ">99.9%", "100%"]
