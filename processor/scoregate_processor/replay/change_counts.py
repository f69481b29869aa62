"""Counts the changes in a set of events: a whole replay, or one segment. No I/O."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from scoregate_processor.replay.decision_summary import NO_POLICY_SUMMARY, decode_summary
from scoregate_processor.replay.result_rows import SummaryPair
from scoregate_schemas.codec import Body


class Direction(NamedTuple):
    """A change between allowed and stopped. A change from one remedy to another is neither."""

    old_state: str
    new_state: str


NEWLY_STOPPED = Direction("allowed", "stopped")
NEWLY_ALLOWED = Direction("stopped", "allowed")
DIRECTIONS = (NEWLY_STOPPED, NEWLY_ALLOWED)


class Share(NamedTuple):
    changed_count: int
    answer_count: int

    @property
    def rate(self) -> float | None:
        return self.changed_count / self.answer_count if self.answer_count else None


class ChangeCounts:
    """Each valid event is changed, unchanged, degraded, or without a baseline."""

    def __init__(self, pair_counts: Mapping[SummaryPair, int]) -> None:
        self.event_count = self.compared_count = self.changed_count = 0
        self.no_baseline_count = self.degraded_count = 0
        self.old_stopped_count = self.new_stopped_count = 0  # of the compared events
        # The events that the new policy blocks without scoring, whatever their baseline.
        self.unreadable_count = self.unknown_policy_count = 0
        # Those of them that were compared, and whose baseline does not show a change.
        self.untested_unreadable_count = self.untested_unknown_policy_count = 0
        # By old and new state, where None is unknown. Untested events are left out, because
        # provider errors would otherwise dilute the share of the stopped answers.
        self._state_counts = Counter[tuple[str | None, str | None]]()
        for pair, count in pair_counts.items():
            self._add_pair(pair, count)

    def get_share(self, direction: Direction) -> Share:
        """Of the compared answers in `direction.old_state`, those that are now in the other."""
        changed_count = self._state_counts[direction]
        unchanged_count = self._state_counts[direction.old_state, direction.old_state]
        return Share(changed_count, changed_count + unchanged_count)

    def count_possible_changes(self, direction: Direction, is_recorded: bool) -> int:
        """Count the events that could not be compared, and may have changed in `direction`.

        A recorded baseline has gaps under any policy, for example from worker lag, so those are
        not counted.
        """
        counts = self._state_counts
        degraded_count = counts[direction.old_state, None] + counts[None, None]
        no_baseline_count = counts[None, direction.new_state] + self.untested_unknown_policy_count
        return degraded_count + (0 if is_recorded else no_baseline_count)

    def to_json(self) -> Body:
        body: Body = {
            "events": self.event_count,
            "changed": self.changed_count,
            "unchanged": self.compared_count - self.changed_count,
            "no_baseline": self.no_baseline_count,
            "degraded": self.degraded_count,
            "stopped": self.new_stopped_count,
            "stopped_before": self.old_stopped_count,
        }
        for direction in DIRECTIONS:
            share, name = self.get_share(direction), f"newly_{direction.new_state}"
            body |= {name: share.changed_count, f"{name}_rate": share.rate}
        return body

    def _add_pair(self, pair: SummaryPair, count: int) -> None:
        old = None if pair.old is None else decode_summary(pair.old)
        old_state = old and ("stopped" if old.is_stopped else "allowed")
        self.event_count += count
        if pair.new is None:
            self.degraded_count += count
            self._state_counts[old_state, None] += count
            return
        new = decode_summary(pair.new)
        if old is None:
            self.no_baseline_count += count
        else:
            self.compared_count += count
            self.changed_count += count * (old.outcome != new.outcome)
            self.old_stopped_count += count * old.is_stopped
            self.new_stopped_count += count * new.is_stopped
        if not new.is_scored:
            self.unreadable_count += count * new.is_unreadable
            self.unknown_policy_count += count * new.is_unknown_policy
            if old and (old.outcome == new.outcome or pair.old == NO_POLICY_SUMMARY):
                self.untested_unreadable_count += count * new.is_unreadable
                self.untested_unknown_policy_count += count * new.is_unknown_policy
                return
        self._state_counts[old_state, "stopped" if new.is_stopped else "allowed"] += count
