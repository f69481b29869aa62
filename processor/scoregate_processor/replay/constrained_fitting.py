"""Finds the thresholds that stop the most bad rows within a false positive rate.

Raising a threshold never allows a stopped row. So within a box of thresholds, the lowest corner
stops the fewest good rows, and the highest stops the most bad ones. This is a branch and bound
search over such boxes. Sets of rows are integers, with one bit for each row.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from heapq import heappop, heappush, nsmallest
from itertools import combinations
from math import ceil
from typing import NamedTuple

from scoregate_processor.replay.fitting import (
    MAX_SCORE,
    ScoreTable,
    count_confusion,
    round_threshold,
)

# The limits count work and not seconds, so that every run gives the same thresholds.
_MAX_SEARCH_WORK = 300_000_000  # boxes * columns * (rows + `_OVERHEAD_ROWS`)
_OVERHEAD_ROWS = 3000  # an operation on a set costs as much as this many more rows
_MAX_COLUMN_BITS = 2**27

type _Point = list[int]  # an index into each column's steps
type _Value = tuple[int, int]  # the bad rows stopped, and minus the good rows stopped


class ConstrainedFit(NamedTuple):
    thresholds: list[float]
    is_optimal: bool  # False if the search reached a limit


class _Steps(NamedTuple):
    """One column's candidate thresholds in ascending order, with the rows that each stops."""

    thresholds: list[int]
    good_sets: list[int]
    bad_sets: list[int]


def count_allowed_false_positives(rate: float, good_count: int) -> int:
    """Compare as replay's gate does: `int(0.29 * 100)` would give 28."""
    return bisect_right(range(good_count + 1), rate, key=lambda n: n / max(good_count, 1)) - 1


def fit_false_positive_rate(
    table: ScoreTable, is_good: Sequence[bool], max_rate: float
) -> ConstrainedFit:
    """Of the thresholds that stop the most bad rows, return those that stop the fewest good rows.

    If other rules already exceed `max_rate`, the thresholds stop no further good row.
    """
    stoppable_rows = [row for row, is_stopped in enumerate(table.always_stopped) if not is_stopped]
    good_rows = [row for row in stoppable_rows if is_good[row]]
    bad_rows = [row for row in stoppable_rows if not is_good[row]]
    always_stopped_good_count = sum(is_good) - len(good_rows)
    budget = max(
        0, count_allowed_false_positives(max_rate, sum(is_good)) - always_stopped_good_count
    )
    # A threshold above its column's limit would exceed the budget by itself.
    limits = [_find_limit([column[row] for row in good_rows], budget) for column in table.columns]
    good_rows, bad_rows = (_select_reachable(table, rows, limits) for rows in (good_rows, bad_rows))
    row_count = len(good_rows) + len(bad_rows)
    columns, is_complete = [], True
    for column, limit in zip(table.columns, limits, strict=True):
        good_scores, bad_scores = ([column[row] for row in rows] for rows in (good_rows, bad_rows))
        thresholds = _list_thresholds(good_scores, bad_scores, limit)
        stride = max(1, ceil(len(thresholds) * row_count / _MAX_COLUMN_BITS))
        is_complete &= stride == 1
        thresholds = [0, *thresholds[::-stride][::-1]]
        sets = (_build_sets(scores, thresholds) for scores in (good_scores, bad_scores))
        columns.append(_Steps(thresholds, *sets))
    search = _Search(columns, budget)
    is_complete &= search.find_best(
        _MAX_SEARCH_WORK // len(columns) // (row_count + _OVERHEAD_ROWS)
    )
    values = [steps.thresholds[i] for steps, i in zip(columns, search.best_point, strict=True)]
    return ConstrainedFit(
        list(map(round_threshold, table.columns, values, strict=True)), is_complete
    )


def restore_thresholds(
    table: ScoreTable, is_good: Sequence[bool], fitted: Sequence[float], current: Sequence[float]
) -> list[float]:
    """Keep each current threshold that does as well, so that none changes without evidence."""
    thresholds = list(fitted)
    best = count_confusion(table.apply_thresholds(thresholds), is_good)
    # Raising one threshold can make another's increase unnecessary, so those come first.
    for index in sorted(range(len(fitted)), key=lambda i: fitted[i] - current[i]):
        candidate = [*thresholds[:index], current[index], *thresholds[index + 1 :]]
        counts = count_confusion(table.apply_thresholds(candidate), is_good)
        if counts.bad_caught >= best.bad_caught and counts.good_blocked <= best.good_blocked:
            thresholds, best = candidate, counts
    return thresholds


def _find_limit(good_scores: Sequence[int], budget: int) -> int:
    return min(MAX_SCORE, max(nsmallest(budget + 1, [*good_scores, MAX_SCORE])))


def _select_reachable(table: ScoreTable, rows: Sequence[int], limits: Sequence[int]) -> list[int]:
    columns = zip(table.columns, limits, strict=True)
    return sorted({row for column, limit in columns for row in rows if column[row] < limit})


def _list_thresholds(
    good_scores: Sequence[int], bad_scores: Sequence[int], limit: int
) -> list[int]:
    """For each number of good rows stopped, list the threshold just above the last bad row."""
    sorted_scores = sorted(good_scores)
    scores = sorted({score for score in bad_scores if score < limit})
    return list({bisect_right(sorted_scores, score): score + 1 for score in scores}.values())


def _build_sets(scores: Sequence[int], thresholds: Sequence[int]) -> list[int]:
    pending_rows = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    bits, sets = bytearray(ceil(len(scores) / 8)), []
    for threshold in thresholds:
        while pending_rows and scores[pending_rows[-1]] < threshold:
            byte_index, bit_index = divmod(pending_rows.pop(), 8)
            bits[byte_index] |= 1 << bit_index
        sets.append(int.from_bytes(bits, "little"))
    return sets


class _Search:
    def __init__(self, columns: Sequence[_Steps], budget: int) -> None:
        self._good_sets = [steps.good_sets for steps in columns]
        self._bad_sets = [steps.bad_sets for steps in columns]
        self._budget = budget
        self._indices = range(len(columns))
        self.best_point = [0] * len(columns)
        self._best_value = 0, 0

    def find_best(self, max_box_count: int) -> bool:
        """Return whether `best_point` is proven to be the best."""
        highest = [len(sets) - 1 for sets in self._good_sets]
        is_complete = self._search_box([0] * len(highest), highest, max_box_count)
        # With many columns the boxes are still large at the limit, so move two at a time.
        pairs, previous_value = list(combinations(self._indices, 2)), None
        while not is_complete and self._best_value != previous_value:
            previous_value = self._best_value
            for pair in pairs:
                low, high = self.best_point.copy(), self.best_point.copy()
                for index in pair:
                    low[index], high[index] = 0, highest[index]
                self._search_box(low, high, max_box_count // len(pairs))
        # A threshold that adds no labelled bad row would only stop other answers.
        for index in self._indices:
            self.best_point[index] = self._find_lowest_step(self.best_point, index)
        return is_complete

    def _search_box(self, low: _Point, high: _Point, max_box_count: int) -> bool:
        boxes = [((0, 0), low, high)]
        for _ in range(max(1, max_box_count)):
            if not boxes:
                break
            _, low, high = heappop(boxes)
            if not self._shrink_box(low, high):
                continue
            bound = self._compute_bound(low, high)
            if bound > self._best_value:
                self._try_point(low)
            if bound > self._best_value:
                index = max(self._indices, key=lambda i: high[i] - low[i])
                lower_high, upper_low = high.copy(), low.copy()
                lower_high[index] = (low[index] + high[index]) // 2
                upper_low[index] = lower_high[index] + 1
                priority = -bound[0], -bound[1]
                heappush(boxes, (priority, low, lower_high))
                heappush(boxes, (priority, upper_low, high))
        return not boxes

    def _shrink_box(self, low: _Point, high: _Point) -> bool:
        """Cut off what is over the budget or below the best. Return False if nothing is left."""
        for index in self._indices:
            high[index] = min(high[index], self._find_highest_step(low, index))
            if high[index] < low[index]:
                return False
        for index in self._indices:
            low[index] = max(low[index], self._find_lowest_step(high, index))
            if high[index] < low[index]:
                return False
        return _unite_sets(self._good_sets, low).bit_count() <= self._budget

    def _try_point(self, start: _Point) -> None:
        point = start.copy()
        for index in self._indices:
            point[index] = self._find_highest_step(point, index)
        for candidate in (start, point):
            if (value := self._compute_bound(candidate, candidate)) > self._best_value:
                self._best_value, self.best_point = value, candidate.copy()

    def _compute_bound(self, low: _Point, high: _Point) -> _Value:
        bad_set, good_set = _unite_sets(self._bad_sets, high), _unite_sets(self._good_sets, low)
        return bad_set.bit_count(), -good_set.bit_count()

    def _find_highest_step(self, point: _Point, index: int) -> int:
        """Move one column of `point` as high as the budget allows. Return -1 if none does."""
        others = _unite_sets(self._good_sets, point, index)
        sets = self._good_sets[index]
        return bisect_right(sets, self._budget, key=lambda s: (s | others).bit_count()) - 1

    def _find_lowest_step(self, point: _Point, index: int) -> int:
        """Move one column of `point` as low as still stops as many bad rows as the best point."""
        others = _unite_sets(self._bad_sets, point, index)
        sets = self._bad_sets[index]
        return bisect_left(sets, self._best_value[0], key=lambda s: (s | others).bit_count())


def _unite_sets(columns: Sequence[Sequence[int]], point: _Point, omitted_index: int = -1) -> int:
    union = 0
    for index, step in enumerate(point):
        if index != omitted_index:
            union |= columns[index][step]
    return union
