"""Selects what each group's current period is compared with.

A pool is the groups that differ only in version keys, such as all models of one tenant. Traffic
that moved between them is compared with the groups that lost it. The selection depends only on
the counts of decisions, never on their outcomes, so it does not bias the intervals.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

from scoregate_processor.stats.summary import Group, SegmentStatistics
from scoregate_processor.storage.segments import Segment

# A gain or a loss is large if the count changed by this factor, which weekly variation seldom does,
_MIN_COUNT_RATIO = 1.5
# and by this many standard deviations. For a new group, that is 21 decisions.
_MIN_Z_SCORE = 4.5
# Gains and losses match if one side is at least this fraction of the other.
_MIN_MATCHED_FRACTION = 0.5

type Weights = dict[Segment, float]


class Baseline(NamedTuple):
    """The weighted previous periods of `weights`, for the current period of `segments`."""

    segments: tuple[Segment, ...]
    weights: Weights

    def list_replaced_segments(self) -> list[Segment]:
        """The segment with the highest weight is first."""
        own_segments = set(self.segments)
        replaced = (segment for segment in self.weights if segment not in own_segments)
        return sorted(replaced, key=lambda segment: -self.weights[segment])


def select_baselines(
    statistics: SegmentStatistics, version_keys: tuple[str, ...]
) -> Iterator[Baseline]:
    is_version_key = [key in version_keys for key in statistics.keys]
    pools = defaultdict[Segment, dict[Segment, Group]](dict)
    for segment in statistics.list_segments():
        pairs = zip(segment, is_version_key, strict=True)
        pool_key = tuple(value for value, is_version in pairs if not is_version)
        pools[pool_key][segment] = statistics.groups[segment]
    for pool_key, pool in pools.items():
        gains, losses = _match_traffic(pool)
        # One known version lost the traffic. A group without a value may hold several versions.
        if [segment.count(None) for segment in losses] == [pool_key.count(None)]:
            yield from (_build_baseline(pool, {s: gain}, losses) for s, gain in gains.items())
        elif gains:  # which version replaced which is unknown, so they are compared together
            yield _build_baseline(pool, gains, losses)
        for segment, group in pool.items():
            if segment not in gains and group.current.count and group.previous.count:
                yield Baseline((segment,), {segment: 1})


def _match_traffic(pool: dict[Segment, Group]) -> tuple[Weights, Weights]:
    """Return the decisions that groups gained, and the losses that they came from, or neither."""
    previous_count = sum(group.previous.count for group in pool.values())
    current_count = sum(group.current.count for group in pool.values())
    if not (previous_count and current_count):
        return {}, {}
    # A count that is constant, or that follows the pool's total, is neither a gain nor a loss.
    low_scale, high_scale = sorted([1, current_count / previous_count])
    gains, large_gains = _measure_shifts(pool, high_scale, sign=1)
    losses, large_losses = _measure_shifts(pool, low_scale, sign=-1)
    # At the end of a rollout only the loss is large, and at its start only the gain.
    gains = _select_matching(large_losses, large_gains, gains) or large_gains
    if not gains:
        return {}, {}
    others: Weights = {
        segment: group.previous.count
        for segment, group in pool.items()
        if group.previous.count and segment not in gains
    }
    losses = _select_matching(gains, large_losses, losses) or others
    return (gains, losses) if losses else ({}, {})


def _measure_shifts(pool: dict[Segment, Group], scale: float, sign: int) -> tuple[Weights, Weights]:
    """Return all shifts from `scale` times the previous count in one direction, and the large."""
    shifts, large_shifts = {}, {}
    for segment, group in pool.items():
        count, expected_count = group.current.count, scale * group.previous.count
        if (shift := sign * (count - expected_count)) > 0:
            shifts[segment] = shift
            standard_deviation = sqrt(scale * (count + group.previous.count))
            low_count, high_count = sorted([count, expected_count])
            if (
                high_count >= _MIN_COUNT_RATIO * low_count
                and shift >= _MIN_Z_SCORE * standard_deviation
            ):
                large_shifts[segment] = shift
    return shifts, large_shifts


def _select_matching(shifts: Weights, *candidates: Weights) -> Weights:
    """Return the first of `candidates` whose total accounts for that of `shifts`."""
    min_total = _MIN_MATCHED_FRACTION * sum(shifts.values())
    return next((weights for weights in candidates if sum(weights.values()) >= min_total), {})


def _build_baseline(pool: dict[Segment, Group], gains: Weights, losses: Weights) -> Baseline:
    """The traffic that a group already had is still compared with its own previous period."""
    scale = sum(gains.values()) / sum(losses.values())
    weights = {segment: scale * loss for segment, loss in losses.items()}
    for segment, gain in gains.items():
        if pool[segment].previous.count:
            weights[segment] = pool[segment].current.count - gain
    return Baseline(tuple(gains), weights)
