"""Confidence intervals that hold for any sample size, also far in the tails.

The correction for thousands of groups needs tail probabilities such as 1e-7, where the normal
approximation fails for small groups. `tail_probability` is the error rate of each bound.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import hypot, log, log1p, sqrt
from statistics import NormalDist
from typing import NamedTuple

_BISECTION_STEP_COUNT = 32
# Each is optimal for another ratio of variance to sample size. The neighbours lose little.
_BET_SIZES = (0.9, *(3.0**-power for power in range(1, 8)))
_BETS = [(size, -log1p(-size) - size) for size in _BET_SIZES]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def subtract_estimate(self, other: Estimate) -> Estimate:
        """The samples are independent, so their margins add in quadrature (Newcombe's method)."""
        difference = self.value - other.value
        return Estimate(
            difference,
            difference - hypot(self.value - self.low, other.high - other.value),
            difference + hypot(self.high - self.value, other.value - other.low),
        )


def average_estimates(weighted_estimates: Sequence[tuple[float, Estimate]]) -> Estimate:
    """The weighted mean of independent estimates, whose margins also add in quadrature."""
    total_weight = sum(weight for weight, _ in weighted_estimates)
    terms = [(weight / total_weight, estimate) for weight, estimate in weighted_estimates]
    value = sum(weight * estimate.value for weight, estimate in terms)
    return Estimate(
        value,
        value - hypot(*(weight * (e.value - e.low) for weight, e in terms)),
        value + hypot(*(weight * (e.high - e.value) for weight, e in terms)),
    )


def estimate_rate(event_count: int, trial_count: int, tail_probability: float) -> Estimate:
    """The interval contains the exact binomial one, and is wider by at most one event."""
    return Estimate(
        event_count / trial_count,
        _compute_lower_rate(event_count, trial_count, tail_probability),
        1 - _compute_lower_rate(trial_count - event_count, trial_count, tail_probability),
    )


def estimate_mean(
    mean: float, variance: float, count: int, max_value: float, tail_probability: float
) -> Estimate:
    """An empirical Bernstein interval, for any distribution from 0 to `max_value`."""
    threshold = log(len(_BETS) / tail_probability) / count
    scaled_variance, margin = variance / max_value**2, 1.0
    # For y >= -1, exp(size * y - penalty * y**2) <= 1 + size * y, whose expectation is 1 at the
    # true mean. Markov's inequality then rejects each distance d from the sample mean at which
    # size * d - penalty * (variance + d**2) >= threshold. The smaller root is the margin.
    for size, penalty in _BETS:
        discriminant = size**2 - 4 * penalty * (penalty * scaled_variance + threshold)
        if discriminant >= 0:
            margin = min(margin, (size - sqrt(discriminant)) / (2 * penalty))
    margin *= max_value
    return Estimate(mean, max(0.0, mean - margin), min(max_value, mean + margin))


@lru_cache(4096)
def _compute_lower_rate(event_count: int, trial_count: int, tail_probability: float) -> float:
    """The signed root of the deviance at one event fewer bounds the binomial tail from above."""
    if event_count <= 1:
        return 0.0
    rate = (event_count - 1) / trial_count
    max_divergence = NormalDist().inv_cdf(tail_probability) ** 2 / (2 * trial_count)
    low, high = 0.0, rate
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        divergence = rate * log(rate / middle) + (1 - rate) * log((1 - rate) / (1 - middle))
        low, high = (middle, high) if divergence > max_divergence else (low, middle)
    return low
