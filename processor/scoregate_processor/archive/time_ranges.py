"""SQL that limits a scan to the files and pages near some times. No I/O."""

from collections.abc import Iterable
from heapq import nlargest

from scoregate_processor.archive.filters import quote_microseconds

type TimeRange = tuple[int, int]  # in Unix microseconds, with both ends

_MAX_RANGE_COUNT = 16  # the engine evaluates each one for each file


def merge_ranges(ranges: Iterable[TimeRange], max_count: int) -> list[TimeRange]:
    """Cover `ranges` with at most `max_count` disjoint ones, which leave out the largest gaps."""
    if not (ordered := sorted(ranges)):
        return []
    gaps, last_end = [], ordered[0][1]
    for start, end in ordered:
        if start > last_end:
            gaps.append((last_end, start))
        last_end = max(last_end, end)
    kept_gaps = sorted(nlargest(max_count - 1, gaps, key=lambda gap: gap[1] - gap[0]))
    bounds = [ordered[0][0], *(bound for gap in kept_gaps for bound in gap), last_end]
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def build_range_condition(column: str, ranges: Iterable[TimeRange | None]) -> str:
    """It selects a superset of `ranges`, in which None stands for a null in `column`."""
    distinct_ranges = set(ranges)
    conditions = [
        f"{column} BETWEEN {quote_microseconds(start)} AND {quote_microseconds(end)}"
        for start, end in merge_ranges(filter(None, distinct_ranges), _MAX_RANGE_COUNT)
    ]
    if None in distinct_ranges:
        conditions.append(f"{column} IS NULL")
    return f"({' OR '.join(conditions) or 'false'})"
