"""Traffic that moves between one tenant's models, with exact and with sampled counts."""

import random

import pytest

from scoregate_processor.stats.comparison import STOP_RATE
from scoregate_processor.stats.summary import Group
from tests.processor.stats.test_comparison import (
    NO_MINIMUM,
    build_summary,
    compare_groups,
    sample_summary,
)

# Each model has its previous count, its current count and its constant stop rate.
UPGRADES = {
    "abrupt": {"old": (200, 0, 0.04), "new": (0, 200, 0.4)},
    "1% to 9%": {"old": (9900, 9100, 0.04), "new": (100, 900, 0.4)},
    "12% to 100%": {"old": (880, 0, 0.04), "new": (120, 1000, 0.4)},
    "30% to 60%": {"old": (1400, 800, 0.04), "new": (600, 1200, 0.4)},
    "75% to 100%": {"old": (1000, 0, 0.04), "new": (3000, 4000, 0.4)},
    "one of two": {"old": (200, 0, 0.04), "new": (0, 200, 0.4), "mini": (1000, 1000, 0.4)},
    "one of two, gradual": {
        "old": (1800, 1000, 0.04),
        "new": (200, 1000, 0.4),
        "mini": (5000, 5000, 0.4),
    },
    "growing tenant": {"old": (1000, 1500, 0.04), "new": (100, 1500, 0.4)},
    "shrinking tenant": {"old": (1800, 0, 0.04), "new": (200, 1000, 0.4)},
    "added model": {"old": (1000, 1000, 0.04), "new": (0, 300, 0.4)},
    "retired rare model": {"old": (9900, 9100, 0.04), "new": (100, 900, 0.4), "x": (50, 0, 0.4)},
    "two into one": {"a": (200, 0, 0.04), "b": (200, 0, 0.04), "new": (0, 400, 0.4)},
    "one of two successors": {"old": (5000, 0, 0.04), "a": (0, 4800, 0.04), "new": (0, 200, 0.4)},
}
NON_CHANGES = {
    "rename": {"old": (5000, 0, 0.3), "new": (0, 5000, 0.3), "big": (5000, 5000, 0.02)},
    "gradual rename": {
        "old": (4500, 2000, 0.3),
        "new": (500, 3000, 0.3),
        "big": (5000, 5000, 0.02),
    },
    "rename, other doubles": {
        "old": (2000, 0, 0.04),
        "new": (0, 2000, 0.04),
        "x": (9000, 18_000, 0.4),
    },
    "rename, other halves": {
        "old": (2000, 0, 0.04),
        "new": (0, 2000, 0.04),
        "x": (9000, 4500, 0.4),
    },
    "two renames": {
        "a": (8000, 0, 0.02),
        "b": (2000, 0, 0.3),
        "c": (0, 8000, 0.02),
        "d": (0, 2000, 0.3),
    },
    "first recorded models": {None: (10_000, 0, 0.11), "a": (0, 5000, 0.02), "b": (0, 5000, 0.2)},
    "mix varies by 20%": {"a": (50_000, 60_000, 0.4), "b": (50_000, 40_000, 0.04)},
    "tenant triples": {"a": (5000, 15_000, 0.4), "b": (5000, 15_000, 0.04)},
    "other model retired": {"a": (5000, 5000, 0.4), "b": (5000, 0, 0.04)},
}


def build_groups(models):
    return {
        (name, "t"): Group(*(build_summary(n, round(n * rate), 10) for n in (current, previous)))
        for name, (previous, current, rate) in models.items()
    }


def sample_groups(rng, models):
    def sample_period(mean_count, rate):
        return sample_summary(rng, rng.binomialvariate(10**7, mean_count / 10**7), rate, 10)

    return {
        (name, "t"): Group(sample_period(current, rate), sample_period(previous, rate))
        for name, (previous, current, rate) in models.items()
    }


def list_drift_by_run(models, run_count):
    rng = random.Random(1)
    return [
        compare_groups(sample_groups(rng, models)).list_drifted_segments() for _ in range(run_count)
    ]


@pytest.mark.parametrize("name", UPGRADES)
def test_an_upgrade_from_4_to_40_percent_is_found(name):
    assert list_drift_by_run(UPGRADES[name], 50).count([("new", "t")]) >= 48


@pytest.mark.parametrize("name", NON_CHANGES)
def test_moved_traffic_with_the_same_stop_rate_is_not_drift(name):
    assert not any(list_drift_by_run(NON_CHANGES[name], 50))
    assert not compare_groups(build_groups(NON_CHANGES[name]), NO_MINIMUM).list_drifted_segments()


@pytest.mark.parametrize(
    ("name", "expected_rate"),
    [("one of two", 0.04), ("12% to 100%", 0.083), ("1% to 9%", 0.08), ("30% to 60%", 0.22)],
)
def test_the_baseline_weights_the_gained_and_the_retained_traffic(name, expected_rate):
    group = compare_groups(build_groups(UPGRADES[name])).groups["new", "t"]
    assert group.replaced_segments == [("old", "t")]
    assert group.changes[STOP_RATE].previous_value == pytest.approx(expected_rate)
    assert group.changes["aggregate"].previous_value == pytest.approx(95 - 85 * expected_rate)


def test_replaced_models_are_weighted_by_their_loss_and_not_by_their_size():
    models = {"a": (3000, 0, 0.1), "b": (2000, 1000, 0.5), "new": (0, 4000, 0.2)}
    group = compare_groups(build_groups(models)).groups["new", "t"]
    assert group.changes[STOP_RATE].previous_value == pytest.approx(0.2)


def test_simultaneous_upgrades_are_compared_together():
    models = NON_CHANGES["two renames"] | {"c": (0, 8000, 0.4)}
    comparison = compare_groups(build_groups(models))
    assert comparison.list_drifted_segments() == [("c", "t"), ("d", "t")]
    change = comparison.groups["c", "t"].changes[STOP_RATE]
    assert (change.previous_value, change.current_value) == pytest.approx((0.076, 0.38))


def sample_rollout(rng, new_rate):
    """A tenant has up to two other models, and each workload's volume changes by up to 20%."""

    def sample_counts():
        count = 10 ** rng.uniform(3, 5)
        return count, count * rng.uniform(0.8, 1.2)

    models = {n: (*sample_counts(), rng.choice([0.02, 0.1, 0.4])) for n in "ab"[: rng.randrange(3)]}
    shares = rng.choice([(0, 1), (0, 0.2), (0.1, 0.5), (0.1, 1), (0.5, 1)])
    counts = sample_counts()
    new_counts = [count * share for count, share in zip(counts, shares, strict=True)]
    old_counts = [count - new_count for count, new_count in zip(counts, new_counts, strict=True)]
    return sample_groups(rng, models | {"old": (*old_counts, 0.04), "new": (*new_counts, new_rate)})


def count_drifted_rollouts(new_rate, run_count):
    rng = random.Random(1)
    comparisons = (compare_groups(sample_rollout(rng, new_rate)) for _ in range(run_count))
    return sum(bool(comparison.list_drifted_segments()) for comparison in comparisons)


def test_random_rollouts_are_drift_mostly_if_the_stop_rate_changes():
    assert count_drifted_rollouts(0.4, 300) >= 294
    assert count_drifted_rollouts(0.04, 300) <= 15
