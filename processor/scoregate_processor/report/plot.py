"""The parts that all charts share: axes, grid, markers and legend, as inline SVG."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10, pow
from typing import NamedTuple

from markupsafe import Markup

from scoregate_processor.report.text import escape_unprintable

_MARGIN_LEFT, _MARGIN_RIGHT, _MARGIN_TOP, _MARGIN_BOTTOM = 46, 16, 34, 22


class Marker(NamedTuple):
    """A labelled vertical line at `value` on the x axis."""

    value: float
    label: str
    css_class: str = "new"


def render_element(name: str, content: object = "", **attributes: object) -> Markup:
    """Render one element, escaping `content` and the attribute values."""
    attribute_markup = Markup("").join(
        Markup(' {}="{}"').format(
            key.rstrip("_").replace("_", "-"), round(value, 1) if type(value) is float else value
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, attribute_markup, content)


def compute_ticks(max_value: float, min_step: float) -> list[float]:
    """Return round values that reach from 0 to `max_value` in at most four steps."""
    exact_step = max(max_value / 4, min_step)
    magnitude = 10 ** floor(log10(exact_step))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= exact_step)
    return [step * index for index in range(max(1, ceil(max_value / step - 1e-9)) + 1)]


class Plot:
    """Collects SVG elements. A `y_exponent` of 0.5 gives a square-root scale."""

    def __init__(
        self,
        size: tuple[int, int],
        x_range: tuple[float, float],
        y_ticks: Sequence[float],
        format_tick: Callable[[float], str],
        y_exponent: float = 1,
    ) -> None:
        self._width, self._height = size
        self._x_range, self._y_max, self._y_exponent = x_range, y_ticks[-1], y_exponent
        self._elements: list[Markup] = []
        right = self._width - _MARGIN_RIGHT
        for tick in y_ticks:
            y = self.scale_y(tick)
            self.add_element("line", x1=_MARGIN_LEFT, x2=right, y1=y, y2=y, class_="grid")
            label = format_tick(tick)
            self.add_element("text", label, x=_MARGIN_LEFT - 6, y=y + 4, text_anchor="end")

    def scale_x(self, value: float) -> float:
        x_min, x_max = self._x_range
        inner_width = self._width - _MARGIN_LEFT - _MARGIN_RIGHT
        return _MARGIN_LEFT + inner_width * (value - x_min) / ((x_max - x_min) or 1)

    def scale_y(self, value: float) -> float:
        fraction = pow(value / self._y_max, self._y_exponent)
        inner_height = self._height - _MARGIN_TOP - _MARGIN_BOTTOM
        return self._height - _MARGIN_BOTTOM - inner_height * fraction

    def add_element(self, name: str, content: object = "", **attributes: object) -> None:
        self._elements.append(render_element(name, content, **attributes))

    def add_bar(
        self,
        x_range: tuple[float, float],
        y_range: tuple[float, float],
        css_class: str,
        tooltip: str,
    ) -> None:
        left, right = map(self.scale_x, x_range)
        bottom, top = map(self.scale_y, y_range)
        gap = min(2.0, (right - left) / 6)
        height = max(1.0, bottom - top)  # keeps a very small count visible
        box = {"x": left + gap / 2, "y": bottom - height, "width": right - left - gap}
        title = render_element("title", tooltip)
        self.add_element("rect", title, **box, height=height, class_=f"bar {css_class}")

    def add_x_label(self, value: float, text: str) -> None:
        x = self.scale_x(value)
        self.add_element("text", text, x=x, y=self._height - 5, text_anchor="middle")

    def add_markers(self, markers: Sequence[Marker]) -> None:
        """Labels extend to the wider side, the outermost highest, so no line crosses a label."""
        extends_left = any(self.scale_x(marker.value) > self._width * 0.7 for marker in markers)
        anchor, gap = ("end", -5) if extends_left else ("start", 5)
        bottom = self.scale_y(0)
        for index, (value, label, css_class) in enumerate(sorted(markers, reverse=extends_left)):
            x, y = self.scale_x(value), 11 + 13 * (index % 2)
            self.add_element("line", x1=x, x2=x, y1=y - 8, y2=bottom, class_=f"marker {css_class}")
            label_class = f"marker-label {css_class}"
            self.add_element("text", label, x=x + gap, y=y, text_anchor=anchor, class_=label_class)

    def render_figure(self, title: str, legend: Sequence[tuple[str, str]] = ()) -> Markup:
        """`legend` holds pairs of a label and a CSS class."""
        title = escape_unprintable(title)
        keys = Markup("").join(
            render_element("span", label, class_=f"key {css_class}") for label, css_class in legend
        )
        view_box = f"0 0 {self._width} {self._height}"
        content = Markup("").join(self._elements)
        svg = render_element("svg", content, viewBox=view_box, role="img", aria_label=title)
        return render_element(
            "figure", render_element("figcaption", render_element("b", title) + keys) + svg
        )
