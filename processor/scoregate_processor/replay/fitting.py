"""Fits thresholds to a block rate or to labels.

Scores and thresholds are in basis points (1/10,000), which is the precision of a decision's scores.
"""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import merge
from itertools import accumulate
from typing import NamedTuple

from scoregate_processor.labels.rates import Rate

MAX_SCORE = 10_000
EXEMPT_SCORE = MAX_SCORE + 1  # for an event that is unscored, or whose profile sets the threshold
_FOLD_COUNT = 5


@dataclass
class ScoreTable:
    """One column of scores for each threshold, and a mask of the rows that other rules stop."""

    columns: Sequence[Sequence[int]]
    always_stopped: bytes | bytearray

    def __len__(self) -> int:
        return len(self.always_stopped)

    def select_rows(self, rows: Sequence[int]) -> ScoreTable:
        columns = [[column[row] for row in rows] for column in self.columns]
        return ScoreTable(columns, bytes(self.always_stopped[row] for row in rows))

    def apply_thresholds(self, thresholds: Sequence[float]) -> bytearray:
        """Return a mask of the rows that are stopped."""
        stopped = bytearray(self.always_stopped)
        for column, threshold in zip(self.columns, thresholds, strict=True):
            for row, score in enumerate(column):
                if score < threshold:
                    stopped[row] = 1
        return stopped


class ConfusionCounts(NamedTuple):
    """The field names are the keys in the output of `--json`."""

    bad_caught: int
    bad: int
    good_blocked: int
    good: int

    @property
    def false_positives(self) -> Rate:
        return Rate(self.good_blocked, self.good)

    @property
    def true_positives(self) -> Rate:
        return Rate(self.bad_caught, self.bad)


class _ScoreGroup(NamedTuple):
    """The rows of one column that have the same score."""

    cumulative_count: int  # the rows of the column whose score is at most `score`
    column_index: int
    score: int
    rows: Sequence[int]


class _Move(NamedTuple):
    gain: int
    column_index: int
    threshold: int


def round_threshold(column: Sequence[int], threshold: float) -> float:
    """Return a round threshold that stops the same scores, however those were rounded."""
    scores = sorted({-1, *column, MAX_SCORE, EXEMPT_SCORE})
    index = bisect_left(scores, threshold)
    below, above = scores[index - 1], scores[index]
    for step in (1000, 100, 10, 1):
        if below < (value := round((below + above) / 2 / step) * step) < above:
            return value
    if above == 0:
        return 0
    # A score such as 1/32 lies exactly on the midpoint, and is rounded to the even neighbour.
    return below + (0.51 if below % 2 == 0 and (2 * below + 1) % 125 == 0 else 0.5)


def fit_block_rate(table: ScoreTable, block_rate: float) -> list[float]:
    """Raise the thresholds together, so that each fails about as many rows as the others.

    A threshold stops rising at a tie that would overshoot the target, and the others continue.
    """
    target_count, stopped = block_rate * len(table), bytearray(table.always_stopped)
    stopped_count, thresholds = sum(stopped), [0] * len(table.columns)
    oversized_groups: dict[int, _ScoreGroup] = {}
    for group in merge(*(_group_rows(i, column) for i, column in enumerate(table.columns))):
        if stopped_count >= target_count - 0.5:
            break
        if group.column_index in oversized_groups:
            continue
        new_rows = [row for row in group.rows if not stopped[row]]
        if stopped_count + len(new_rows) > target_count + 0.5:
            oversized_groups[group.column_index] = group
            continue
        for row in new_rows:
            stopped[row] = 1
        stopped_count += len(new_rows)
        thresholds[group.column_index] = group.score + 1
    if oversized_groups:  # overshooting may still come closer to the target
        added_count, index, score = min(
            (sum(not stopped[row] for row in group.rows), group.column_index, group.score)
            for group in oversized_groups.values()
        )
        if stopped_count + added_count - target_count < target_count - stopped_count:
            thresholds[index] = score + 1
    return list(map(round_threshold, table.columns, thresholds, strict=True))


def fit_labels(table: ScoreTable, is_good: Sequence[bool]) -> list[float]:
    """Maximise the fraction of bad rows stopped minus the fraction of good rows stopped.

    This is coordinate ascent: each step moves the one threshold that gains most.
    """
    good_count = sum(is_good)
    bad_count = len(is_good) - good_count
    # The gain from stopping each row, multiplied by both counts so that it is an integer.
    row_gains = [-bad_count if good else good_count for good in is_good]
    thresholds = [0] * len(table.columns)
    while True:
        move = max(_find_best_move(table, row_gains, thresholds, i) for i in range(len(thresholds)))
        if move.gain <= 0:
            return list(map(round_threshold, table.columns, thresholds, strict=True))
        thresholds[move.column_index] = move.threshold


def count_confusion(stopped: Sequence[int], is_good: Sequence[bool]) -> ConfusionCounts:
    counts = Counter(zip(map(bool, stopped), is_good, strict=True))
    good_count = sum(is_good)
    bad_count = len(is_good) - good_count
    return ConfusionCounts(counts[True, False], bad_count, counts[True, True], good_count)


def cross_validate(
    table: ScoreTable,
    is_good: Sequence[bool],
    fit_thresholds: Callable[[ScoreTable, Sequence[bool]], list[float]] = fit_labels,
) -> ConfusionCounts:
    """Evaluate each row with thresholds that were fitted without it."""
    rows = sorted(range(len(table)), key=is_good.__getitem__)  # stratifies the folds
    stopped = bytearray(len(table))
    for fold in range(_FOLD_COUNT):
        test_rows = rows[fold::_FOLD_COUNT]
        train_rows = [row for index, row in enumerate(rows) if index % _FOLD_COUNT != fold]
        thresholds = fit_thresholds(
            table.select_rows(train_rows), [is_good[row] for row in train_rows]
        )
        test_mask = table.select_rows(test_rows).apply_thresholds(thresholds)
        for row, is_stopped in zip(test_rows, test_mask, strict=True):
            stopped[row] = is_stopped
    return count_confusion(stopped, is_good)


def _group_rows(column_index: int, column: Sequence[int]) -> list[_ScoreGroup]:
    """Group the rows that a threshold can stop by their score, in ascending order."""
    rows_by_score: defaultdict[int, array[int]] = defaultdict(lambda: array("I"))
    for row, score in enumerate(column):
        if score < MAX_SCORE:
            rows_by_score[score].append(row)
    scores = sorted(rows_by_score)
    cumulative_counts = accumulate(len(rows_by_score[score]) for score in scores)
    return [
        _ScoreGroup(count, column_index, score, rows_by_score[score])
        for count, score in zip(cumulative_counts, scores, strict=True)
    ]


def _find_best_move(
    table: ScoreTable, row_gains: Sequence[int], thresholds: Sequence[int], index: int
) -> _Move:
    stopped = table.apply_thresholds([*thresholds[:index], 0, *thresholds[index + 1 :]])
    gains_by_score = Counter[int]()
    for score, gain, is_stopped in zip(table.columns[index], row_gains, stopped, strict=True):
        if score < MAX_SCORE and not is_stopped:
            gains_by_score[score] += gain
    scores = sorted(gains_by_score)
    total_gains = list(accumulate((gains_by_score[score] for score in scores), initial=0))
    best_index = total_gains.index(max(total_gains))  # the lowest threshold wins a tie
    gain = total_gains[best_index] - total_gains[bisect_left(scores, thresholds[index])]
    return _Move(gain, index, scores[best_index - 1] + 1 if best_index else 0)
