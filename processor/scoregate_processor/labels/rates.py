"""A rate that was measured on labelled answers, with its confidence interval. No I/O."""

from math import sqrt
from typing import NamedTuple

from scoregate_processor.report.text import format_percentage

_Z_95 = 1.959964


class Rate(NamedTuple):
    """`stopped_count` of `answer_count` answers with one label were stopped."""

    stopped_count: int
    answer_count: int

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval, which also holds for few answers and rates near 0."""
        stopped, total = self
        if not total:
            return 0.0, 1.0
        center = stopped + _Z_95**2 / 2
        margin = _Z_95 * sqrt(stopped * (total - stopped) / total + _Z_95**2 / 4)
        low, high = ((center + sign * margin) / (total + _Z_95**2) for sign in (-1, 1))
        return low if stopped else 0.0, high if stopped < total else 1.0

    def format_interval(self) -> str:
        return " to ".join(map(format_percentage, self.interval))
