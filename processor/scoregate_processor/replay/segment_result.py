"""A replay's changes by segment. Memory and output are bounded for any number of segments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import heappush, heappushpop
from math import sqrt
from typing import NamedTuple

from scoregate_processor.replay.change_counts import DIRECTIONS, ChangeCounts, Share
from scoregate_processor.replay.direction_gate import DirectionGate, Violation
from scoregate_processor.replay.result_store import ResultStore
from scoregate_processor.replay.terminal import format_table
from scoregate_processor.report.text import format_count, format_percentage, format_quantity
from scoregate_processor.storage.segments import (
    Segment,
    encode_segment,
    format_segment,
    format_segment_value,
)
from scoregate_schemas.codec import Body

MAX_SEGMENTS = 1000

_MAX_TERMINAL_SEGMENTS = 20
_MAX_LISTED_VIOLATIONS = 5
_SIGNIFICANCE_LEVEL = 0.05  # for all segments together, in each direction


class SegmentRow(NamedTuple):
    segment: Segment
    counts: ChangeCounts
    violations: list[Violation]  # only those that are significant

    def format_values(self) -> list[str]:
        return [format_segment_value(value) for value in self.segment]


@dataclass
class SegmentResult:
    keys: Sequence[str]
    rows: list[SegmentRow]  # the `MAX_SEGMENTS` with the highest rank, in descending order
    segment_count: int
    violating_count: int  # the segments that have a violation
    is_gated: bool
    absent_keys: list[str]  # those without a value in any segment, which suggests a typo

    def list_violations(self) -> Iterator[str]:
        for key in self.absent_keys:
            yield f"no scored event has {key}, so its segments were not tested"
        rows = [row for row in self.rows[:_MAX_LISTED_VIOLATIONS] if row.violations]
        for segment, _, violations in rows:
            for violation in violations:
                yield f"for {format_segment(self.keys, segment)}, {violation.format_message()}"
        if omitted_count := self.violating_count - len(rows):
            yield f"a limit is exceeded in {format_quantity(omitted_count, 'more segment')}"

    def list_notes(self) -> Iterator[str]:
        if self.violating_count and not self.is_gated:
            yield (
                f"Over a limit: {format_quantity(self.violating_count, 'segment')}, such as "
                f"{format_segment(self.keys, self.rows[0].segment)}. The limits apply to each "
                "segment only with --gate-segments."
            )
        for key in self.absent_keys:
            yield f"No scored event has {key}."

    def to_json(self) -> Body:
        return {
            "segment_count": self.segment_count,
            "segments": [
                {
                    "key": encode_segment(self.keys, segment),
                    **counts.to_json(),
                    "over_limit": bool(violations),
                }
                for segment, counts, violations in self.rows
            ],
        }

    def format_lines(self, has_baseline: bool) -> Iterator[str]:
        if not (rows := self.rows[:_MAX_TERMINAL_SEGMENTS]):
            return
        headings = ["stopped", "share"]
        if has_baseline:
            headings = ["changed", "stopped", "newly stopped", "newly allowed"]
        table = [[" / ".join(self.keys), "events", *headings]]
        table += (
            [f"  {' / '.join(row.format_values())}", *_format_cells(row.counts, has_baseline)]
            for row in rows
        )
        yield ""
        yield from format_table(table)
        if omitted_count := self.segment_count - len(rows):
            yield f"  and {format_quantity(omitted_count, 'more segment')}"


def build_segment_result(
    keys: Sequence[str],
    store: ResultStore,
    totals: ChangeCounts,
    gate: DirectionGate,
    is_recorded: bool,
) -> SegmentResult:
    """Call this after the store's join."""
    segment_count, violating_count = store.count_segments(), 0
    total_rates = [share.rate or 0 for share in _list_shares(totals)]
    absent_indices = [*range(len(keys))] if segment_count else []
    heap: list[tuple[bool, float, int, int, SegmentRow]] = []
    for index, (segment, pair_counts) in enumerate(store.read_segment_pairs()):
        absent_indices = [key_index for key_index in absent_indices if segment[key_index] is None]
        counts = ChangeCounts(pair_counts)
        # The Bonferroni correction. Otherwise one of many small segments would always fail.
        violations = [
            violation
            for violation in gate.find_violations(counts, is_recorded)
            if violation.compute_p_value() < _SIGNIFICANCE_LEVEL / segment_count
        ]
        violating_count += bool(violations)
        rank = bool(violations), _compute_excess(counts, total_rates), counts.event_count, -index
        push = heappush if len(heap) < MAX_SEGMENTS else heappushpop
        push(heap, (*rank, SegmentRow(segment, counts, violations)))
    rows = [entry[-1] for entry in sorted(heap, reverse=True)]
    absent_keys = [keys[key_index] for key_index in absent_indices]
    return SegmentResult(
        keys, rows, segment_count, violating_count, gate.should_gate_segments, absent_keys
    )


def _format_share(share: Share) -> str:
    return f"{format_count(share.changed_count)} ({format_percentage(*share)})"


def _list_shares(counts: ChangeCounts) -> list[Share]:
    return [Share(counts.changed_count, counts.compared_count), *map(counts.get_share, DIRECTIONS)]


def _compute_excess(counts: ChangeCounts, total_rates: Sequence[float]) -> float:
    """Return the largest z-score of a segment's shares against those of the whole replay.

    The count of changes would rank large segments first, and their share would rank tiny ones.
    """
    if not counts.changed_count:
        return float("-inf")
    return max(
        (changed_count - total * rate) / sqrt(total * rate * (1 - rate)) if rate < 1 else 0.0
        for (changed_count, total), rate in zip(_list_shares(counts), total_rates, strict=True)
        if changed_count
    )


def _format_cells(counts: ChangeCounts, has_baseline: bool) -> list[str]:
    old_rate = format_percentage(counts.old_stopped_count, counts.compared_count)
    new_rate = format_percentage(counts.new_stopped_count, counts.compared_count)
    cells = [format_count(counts.event_count), format_count(counts.changed_count)]
    if not has_baseline:
        return [*cells, new_rate]
    shares = (_format_share(counts.get_share(direction)) for direction in DIRECTIONS)
    return [*cells, f"{old_rate} -> {new_rate}", *shares]
