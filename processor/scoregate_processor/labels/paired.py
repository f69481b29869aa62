"""Compares two policies on the same labelled answers. No I/O."""

from dataclasses import dataclass
from math import exp, lgamma, log

from scoregate_processor.labels.rates import Rate
from scoregate_processor.report.text import format_count

_SIGNIFICANCE_LEVEL = 0.05


@dataclass
class PairedRates:
    """What a baseline and a candidate did to the answers that have one label."""

    answer_count: int = 0
    both_stopped_count: int = 0
    newly_stopped_count: int = 0
    newly_allowed_count: int = 0

    def add_answers(self, count: int, was_stopped: bool, is_stopped: bool) -> None:
        self.answer_count += count
        self.both_stopped_count += count * (was_stopped and is_stopped)
        self.newly_stopped_count += count * (is_stopped and not was_stopped)
        self.newly_allowed_count += count * (was_stopped and not is_stopped)

    @property
    def baseline(self) -> Rate:
        return Rate(self.both_stopped_count + self.newly_allowed_count, self.answer_count)

    @property
    def candidate(self) -> Rate:
        return Rate(self.both_stopped_count + self.newly_stopped_count, self.answer_count)

    @property
    def difference(self) -> int:
        """How many more answers the candidate stops."""
        return self.newly_stopped_count - self.newly_allowed_count

    @property
    def p_value(self) -> float:
        """McNemar's exact test: could a fair coin split the changed answers this unevenly?"""
        total = self.newly_stopped_count + self.newly_allowed_count
        tail = sum(
            exp(lgamma(total + 1) - lgamma(n + 1) - lgamma(total - n + 1) - total * log(2))
            for n in range(min(self.newly_stopped_count, self.newly_allowed_count) + 1)
        )
        return min(1.0, 2 * tail)

    @property
    def is_significant(self) -> bool:
        return self.p_value < _SIGNIFICANCE_LEVEL

    def describe_changes(self) -> str:
        text = (
            f"{format_count(self.newly_stopped_count)} newly stopped, "
            f"{format_count(self.newly_allowed_count)} newly allowed"
        )
        if not self.difference:
            return text
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"
        return f"{text}: {'more than' if self.is_significant else 'could be'} chance ({p_value})"
