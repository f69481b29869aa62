"""Counts and score histograms by segment. All are integers, so the order of input is irrelevant."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate
from typing import NamedTuple

from scoregate_processor.storage.records import EPOCH, MAX_TIME
from scoregate_processor.storage.scores import read_scores
from scoregate_processor.storage.segments import Segment, read_segment
from scoregate_schemas import Decision
from scoregate_schemas.errors import InputError
from scoregate_schemas.metric_definitions import AGGREGATE, QUALITY_METRICS

MAX_GROUP_COUNT = 10_000
MAX_SCORE = 100
UNITS_PER_POINT = 100  # the scorer rounds a score to hundredths of a point
METRIC_NAMES = tuple(metric.name for metric in (AGGREGATE, *QUALITY_METRICS))
MAX_CLOCK_SKEW = timedelta(days=1)  # by which an event's time may be later than its decision


class TooManyGroupsError(InputError):
    def __init__(self, keys: Iterable[str]) -> None:
        super().__init__(
            f"--by {','.join(keys)!r} gives more than {MAX_GROUP_COUNT:,} groups: use keys that "
            "have fewer values, or select fewer decisions, for example with --metadata"
        )


class TimeRange(NamedTuple):
    """A range of event time. `since` is inclusive, and `until` is exclusive.

    With `boundary`, it has two periods, of which the current one starts at `boundary`.
    """

    since: datetime | None = None
    until: datetime | None = None
    boundary: datetime | None = None

    @property
    def min_decision_time(self) -> datetime | None:
        """Earlier decisions are not counted, so that the database can use its index of them."""
        if self.since and self.since > EPOCH + MAX_CLOCK_SKEW:
            return min(self.since, MAX_TIME) - MAX_CLOCK_SKEW
        return None

    def contains_time(self, time: datetime) -> bool:
        return (self.since or time) <= time and not (self.until and self.until <= time)


def build_comparison_range(until: datetime, period: timedelta) -> TimeRange:
    try:
        return TimeRange(until - 2 * period, until, until - period)
    except OverflowError:
        raise InputError("--compare is too long: its periods start before the year 1") from None


def get_event_time(decision: Decision) -> datetime:
    """The archive clamps times to this range, so every store must."""
    return min(max(decision.created_at or decision.decided_at, EPOCH), MAX_TIME)


@dataclass(slots=True)
class ScoreSummary:
    """One metric's scores: a bin for each whole point, and sums in `UNITS_PER_POINT`."""

    bin_counts: array[int] = field(default_factory=lambda: array("q", [0]) * (MAX_SCORE + 1))
    unit_sum: int = 0
    squared_unit_sum: int = 0

    @property
    def count(self) -> int:
        return sum(self.bin_counts)

    @property
    def mean(self) -> float:
        return self.unit_sum / (self.count * UNITS_PER_POINT)

    @property
    def variance(self) -> float:
        count = self.count
        return (count * self.squared_unit_sum - self.unit_sum**2) / (count * UNITS_PER_POINT) ** 2

    def add_score(self, score: float) -> None:
        units = int(score * UNITS_PER_POINT + 0.5)
        self.bin_counts[units // UNITS_PER_POINT] += 1
        self.unit_sum += units
        self.squared_unit_sum += units * units

    def add_summary(self, other: ScoreSummary) -> None:
        self.bin_counts = array(
            "q", map(int.__add__, self.bin_counts, other.bin_counts, strict=True)
        )
        self.unit_sum += other.unit_sum
        self.squared_unit_sum += other.squared_unit_sum

    def compute_percentiles(self, percents: Iterable[int]) -> list[int]:
        """Return the nearest-rank percentiles, rounded down to a whole point."""
        ranks = list(accumulate(self.bin_counts))
        return [bisect_left(ranks, -(-ranks[-1] * percent // 100)) for percent in percents]


@dataclass(slots=True)
class GroupSummary:
    count: int = 0
    stopped_count: int = 0
    scores: dict[str, ScoreSummary] = field(default_factory=lambda: defaultdict(ScoreSummary))

    @property
    def stop_rate(self) -> float | None:
        return self.stopped_count / self.count if self.count else None

    def add_decision(self, decision: Decision) -> None:
        self.count += 1
        self.stopped_count += decision.outcome != "allow"
        for metric_name, score in read_scores(decision).items():
            if metric_name in METRIC_NAMES and 0 <= score <= MAX_SCORE:
                self.scores[metric_name].add_score(score)

    def add_summary(self, other: GroupSummary) -> None:
        self.count += other.count
        self.stopped_count += other.stopped_count
        for metric_name, scores in other.scores.items():
            self.scores[metric_name].add_summary(scores)


@dataclass(slots=True)
class Group:
    """Without a comparison, all decisions are in `current`."""

    current: GroupSummary = field(default_factory=GroupSummary)
    previous: GroupSummary = field(default_factory=GroupSummary)


@dataclass
class SegmentStatistics:
    keys: tuple[str, ...]
    time_range: TimeRange = field(default_factory=TimeRange)
    groups: dict[Segment, Group] = field(default_factory=dict)

    def add_decision(self, decision: Decision) -> Segment | None:
        """Return its segment, or None if the decision is not counted."""
        time, boundary = get_event_time(decision), self.time_range.boundary
        if decision.partial or not self.time_range.contains_time(time):
            return None
        segment = read_segment(self.keys, vars(decision) | {"policy": vars(decision.policy)})
        self.ensure_summary(segment, bool(boundary and time < boundary)).add_decision(decision)
        return segment

    def ensure_summary(self, segment: Segment, is_previous: bool) -> GroupSummary:
        if (group := self.groups.get(segment)) is None:
            if len(self.groups) >= MAX_GROUP_COUNT:
                raise TooManyGroupsError(self.keys)
            group = self.groups[segment] = Group()
        return group.previous if is_previous else group.current

    def list_missing_keys(self) -> list[str]:
        """Return the keys that have no value in a current period that has decisions."""
        segments = [segment for segment, group in self.groups.items() if group.current.count]
        return [
            key
            for index, key in enumerate(self.keys)
            if segments and all(segment[index] is None for segment in segments)
        ]

    def list_segments(self) -> list[Segment]:
        """The largest group is first. Values break ties, so every store gives the same order."""

        def get_sort_key(segment: Segment) -> tuple[int, int, list[tuple[bool, str]]]:
            group = self.groups[segment]
            values = [(value is None, value or "") for value in segment]
            return -group.current.count, -group.previous.count, values

        return sorted(self.groups, key=get_sort_key)
