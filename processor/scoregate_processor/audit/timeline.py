"""Counts outcomes in time buckets, for the report's charts. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime
from itertools import accumulate, chain, count
from statistics import median
from typing import NamedTuple

from scoregate_processor.report.audit import TimeAxis
from scoregate_processor.report.charts import MIN_RELIABLE_COUNT, RateBucket
from scoregate_processor.stats.summary import TimeRange
from scoregate_processor.storage.records import convert_from_microseconds, convert_to_microseconds
from scoregate_processor.storage.segments import Segment

_MAX_BUCKET_COUNT = 96
_MAX_RATE_BUCKET_COUNT, _MIN_RATE_BUCKET_COUNT = 60, 16
_MAX_OUTLIER_SHARE = 0.01  # at each end
_DAY_SECONDS = 86_400
# Each width divides the next, so that buckets can be merged as the range grows.
_WIDTHS_SECONDS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, _DAY_SECONDS)


class _TimeUnit(NamedTuple):
    seconds: int
    name: str
    label_format: str


_TIME_UNITS = (
    _TimeUnit(_DAY_SECONDS, "day", "%Y-%m-%d"),
    _TimeUnit(3600, "hour", "%b %d %H:%M"),
    _TimeUnit(60, "minute", "%b %d %H:%M"),
    _TimeUnit(1, "second", "%H:%M:%S"),
)


class _Buckets[Key: Hashable]:
    def __init__(self) -> None:
        self._widths = chain(_WIDTHS_SECONDS, (7 * _DAY_SECONDS * 2**power for power in count()))
        self._width_seconds = next(self._widths)
        self._counts = defaultdict[int, Counter[Key]](Counter)  # by the bucket's start

    def describe_bucket_width(self) -> str:
        unit = self._select_unit()
        unit_count = self._width_seconds // unit.seconds
        return unit.name if unit_count == 1 else f"{unit_count} {unit.name}s"

    def _get_start(self, unix_time: int) -> int:
        return unix_time - unix_time % self._width_seconds

    def _list_starts(self, first_time: int, last_time: int) -> range:
        return range(self._get_start(first_time), last_time + 1, self._width_seconds)

    def _widen_buckets(self) -> None:
        self._width_seconds = next(self._widths)
        narrow_counts, self._counts = self._counts, defaultdict(Counter)
        for start, counts in narrow_counts.items():
            self._counts[self._get_start(start)].update(counts)

    def _select_unit(self) -> _TimeUnit:
        return next(unit for unit in _TIME_UNITS if self._width_seconds >= unit.seconds)

    def _format_label(self, unix_time: int) -> str:
        try:
            time = convert_from_microseconds(unix_time * 10**6)
        except OverflowError:
            return ""
        return time.strftime(self._select_unit().label_format)


class Timeline(_Buckets[str]):
    """Takes times in ascending order, and widens its buckets to bound their number."""

    _first_time: int | None = None

    def add_outcome(self, unix_time: int, outcome: str) -> None:
        if self._first_time is None:
            self._first_time = unix_time
        while unix_time - self._first_time >= _MAX_BUCKET_COUNT * self._width_seconds:
            self._widen_buckets()
        self._counts[self._get_start(unix_time)][outcome] += 1

    def list_buckets(self) -> list[tuple[str, Counter[str]]]:
        """Return each bucket's label and outcome counts, including the empty buckets."""
        starts = self._list_starts(min(self._counts), max(self._counts)) if self._counts else ()
        return [(self._format_label(start), self._counts[start]) for start in starts]


class SegmentTimeline(_Buckets[tuple[Segment, bool]]):
    """Takes event times, which are in any order and may be far off if a producer's clock is."""

    decision_count = 0

    def add_outcome(self, time: datetime, segment: Segment, outcome: str) -> None:
        self.decision_count += 1
        self._counts[self._get_start(_get_unix_time(time))][segment, outcome != "allow"] += 1
        while len(self._counts) > _MAX_RATE_BUCKET_COUNT:
            self._widen_buckets()

    def list_counts(
        self, segments: Sequence[Segment], time_range: TimeRange
    ) -> tuple[TimeAxis, list[list[RateBucket]]]:
        """Return the buckets of each of `segments`, which must have decisions."""
        since, until, boundary = time_range
        omitted_count = 0
        if since and until and boundary:
            times = _get_unix_time(since), _get_unix_time(until - until.resolution)
        else:
            omitted_count = self._drop_outliers()
            times = min(self._counts), max(self._counts)
        while len(starts := self._list_starts(*times)) > _MAX_RATE_BUCKET_COUNT or (
            len(starts) > _MIN_RATE_BUCKET_COUNT and self._has_small_buckets(segments)
        ):
            self._widen_buckets()
        axis = TimeAxis(
            self.describe_bucket_width(),
            [*map(self._format_label, starts)],
            (_get_unix_time(boundary) - starts[0]) / self._width_seconds if boundary else None,
            omitted_count,
        )
        return axis, [[self._read_bucket(start, s) for start in starts] for s in segments]

    def _read_bucket(self, start: int, segment: Segment) -> RateBucket:
        counts = self._counts.get(start, Counter())
        return RateBucket(counts[segment, True], counts[segment, True] + counts[segment, False])

    def _has_small_buckets(self, segments: Sequence[Segment]) -> bool:
        sizes = [
            self._read_bucket(start, s).total_count for start in self._counts for s in segments
        ]
        return median([*filter(None, sizes)] or [0]) < MIN_RELIABLE_COUNT

    def _drop_outliers(self) -> int:
        """Drop the few decisions that would at least double the range, and return their count."""
        starts = sorted(self._counts)
        ranks = list(accumulate(self._counts[start].total() for start in starts))
        first_start, last_start = (
            next(
                start
                for start, rank in zip(starts, ranks, strict=True)
                if rank >= share * ranks[-1]
            )
            for share in (_MAX_OUTLIER_SHARE, 1 - _MAX_OUTLIER_SHARE)
        )
        margin = last_start - first_start + self._width_seconds
        return sum(
            self._counts.pop(start).total()
            for start in starts
            if not first_start - margin <= start <= last_start + margin
        )


def _get_unix_time(time: datetime) -> int:
    return convert_to_microseconds(time) // 10**6
