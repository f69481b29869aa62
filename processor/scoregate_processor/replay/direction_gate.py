"""The gates `--max-newly-allowed` and `--max-newly-stopped`. No I/O.

An event that could not be compared counts as changed in each direction that it may have taken.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp, lgamma, log, log1p
from typing import NamedTuple

from scoregate_processor.replay.change_counts import (
    NEWLY_ALLOWED,
    NEWLY_STOPPED,
    ChangeCounts,
    Direction,
    Share,
)
from scoregate_processor.report.text import format_count, format_percentage, format_quantity

_NEGLIGIBLE_RATIO = 1e-12


class Violation(NamedTuple):
    direction: Direction
    share: Share  # both of its counts include `uncompared_count`
    uncompared_count: int
    limit: float

    def compute_p_value(self) -> float:
        """The exact binomial test: would a true rate of `limit` give at least as many changes?"""
        if not self.limit:
            return 0.0
        changed_count, total = self.share
        p_value = 0.0
        for count in range(changed_count, total + 1):  # above the mean, so the terms decrease
            probability = exp(
                lgamma(total + 1)
                - lgamma(count + 1)
                - lgamma(total - count + 1)
                + count * log(self.limit)
                + (total - count) * log1p(-self.limit)
            )
            p_value += probability
            if probability <= p_value * _NEGLIGIBLE_RATIO:
                break
        return p_value

    def format_message(self) -> str:
        changed_count, total = self.share
        explanation = ""
        if self.uncompared_count:
            explanation = (
                f", counting {format_count(self.uncompared_count)} that could not be compared"
            )
        return (
            f"{format_count(changed_count)} of "
            f"{format_quantity(total, f'{self.direction.old_state} answer')} "
            f"({format_percentage(changed_count, total)}) would now be {self.direction.new_state}"
            f"{explanation}, and the limit is {format_percentage(self.limit)}"
        )


@dataclass(frozen=True)
class DirectionGate:
    max_newly_allowed: float | None = None
    max_newly_stopped: float | None = None
    should_gate_segments: bool = False

    @property
    def is_enabled(self) -> bool:
        return (self.max_newly_allowed, self.max_newly_stopped) != (None, None)

    def find_violations(
        self, counts: ChangeCounts, is_recorded: bool, unread_count: int = 0
    ) -> Iterator[Violation]:
        """`unread_count` further events were invalid or undated."""
        for direction, limit in self._list_limits():
            uncompared_count = counts.count_possible_changes(direction, is_recorded) + unread_count
            share = Share(*(count + uncompared_count for count in counts.get_share(direction)))
            if (share.rate or 0) > limit:
                yield Violation(direction, share, uncompared_count, limit)

    def list_notes(self, counts: ChangeCounts) -> Iterator[str]:
        for direction, _ in self._list_limits():
            if counts.compared_count and not counts.get_share(direction).answer_count:
                yield (
                    f"No compared answer was {direction.old_state} before, so these events do not "
                    f"test --max-newly-{direction.new_state}."
                )

    def _list_limits(self) -> list[tuple[Direction, float]]:
        limits = (NEWLY_ALLOWED, self.max_newly_allowed), (NEWLY_STOPPED, self.max_newly_stopped)
        return [(direction, limit) for direction, limit in limits if limit is not None]
