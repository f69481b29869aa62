"""Latency against load as an SVG, with both axes logarithmic."""

from math import log10

from markupsafe import Markup

from scoregate_processor.report.plot import render_element

_WIDTH, _HEIGHT = 760, 420
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 736, 80, 366
_RATES = (20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
_LATENCIES_MS = (1, 3, 10, 30, 100, 300, 1000, 3000)
_COLOURS = ("#0b66c3", "#c2570c", "#3d7d2b")
_DASHES = {"p50": "none", "p99": "5 4"}
_LEGEND_Y = {"p50": 43, "p99": 61}  # one column for each system


def _scale_logarithmically(value, ticks, start, end):
    fraction = log10(value / ticks[0]) / log10(ticks[-1] / ticks[0])
    return round(start + (end - start) * min(1, max(0, fraction)), 1)


def _get_x(rate):
    return _scale_logarithmically(rate, _RATES, _LEFT, _RIGHT)


def _get_y(latency_ms):
    return _scale_logarithmically(latency_ms, _LATENCIES_MS, _BOTTOM, _TOP)


def _draw_axes():
    yield render_element("rect", width=_WIDTH, height=_HEIGHT, fill="white")
    title = "Latency of a checked request, in ms, with a provider that responds immediately"
    yield render_element("text", title, x=_LEFT, y=24, font_size=15, font_weight="bold")
    for latency_ms in _LATENCIES_MS:
        yield render_element("path", d=f"M{_LEFT} {_get_y(latency_ms)}H{_RIGHT}", stroke="#e3e3e3")
        yield render_element(
            "text", f"{latency_ms:,}", x=_LEFT - 8, y=_get_y(latency_ms) + 4, text_anchor="end"
        )
    for rate in _RATES:
        yield render_element("path", d=f"M{_get_x(rate)} {_TOP}V{_BOTTOM}", stroke="#e3e3e3")
        yield render_element(
            "text", f"{rate:,}", x=_get_x(rate), y=_BOTTOM + 18, text_anchor="middle"
        )
    center_x = (_LEFT + _RIGHT) / 2
    yield render_element(
        "text", "Requests offered per second", x=center_x, y=_BOTTOM + 40, text_anchor="middle"
    )


def _draw_curves(curves):
    legend_x = _LEFT
    for (name, curve), colour in zip(curves.items(), _COLOURS, strict=False):
        for percentile, dashes in _DASHES.items():
            line_style = {
                "fill": "none",
                "stroke": colour,
                "stroke_width": 2,
                "stroke_dasharray": dashes,
            }
            points = [(_get_x(rate), _get_y(result[percentile])) for rate, result in curve.items()]
            yield render_element(
                "polyline", points=" ".join(f"{x},{y}" for x, y in points), **line_style
            )
            yield from (render_element("circle", cx=x, cy=y, r=3, fill=colour) for x, y in points)
            legend_y = _LEGEND_Y[percentile]
            yield render_element("path", d=f"M{legend_x} {legend_y}h24", **line_style)
            yield render_element("text", f"{name} {percentile}", x=legend_x + 30, y=legend_y + 4)
        legend_x += (_RIGHT - _LEFT) // len(_COLOURS)


def render_latency_plot(curves):
    """`curves` maps each name and request rate to its p50 and p99 latency in ms."""
    elements = Markup("\n").join([*_draw_axes(), *_draw_curves(curves)])
    size = {"width": _WIDTH, "height": _HEIGHT, "viewBox": f"0 0 {_WIDTH} {_HEIGHT}"}
    font = {"font_family": "sans-serif", "font_size": 13, "fill": "#222"}
    return (
        f"{render_element('svg', elements, xmlns='http://www.w3.org/2000/svg', **size, **font)}\n"
    )
