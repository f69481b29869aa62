"""Seeded simulations of the false alarm rate and the power, and the choice of a baseline."""

import random
from math import ceil

import pytest

from scoregate_processor.stats.comparison import STOP_RATE, DriftCriteria, compare_periods
from scoregate_processor.stats.summary import Group, GroupSummary, SegmentStatistics

KEYS = ("response_model", "metadata.tenant")
NO_MINIMUM = DriftCriteria(min_rate_change=0, min_score_change=0)


def build_summary(count, stopped_count, low_score=None, high_score=95):
    """With `low_score`, that is the aggregate of each stopped answer."""
    summary = GroupSummary(count, stopped_count)
    if low_score is not None and count:
        scores = summary.scores["aggregate"]
        for score, score_count in (low_score, stopped_count), (high_score, count - stopped_count):
            scores.bin_counts[score] += score_count
            scores.unit_sum += 100 * score * score_count
            scores.squared_unit_sum += (100 * score) ** 2 * score_count
    return summary


def sample_summary(rng, count, rate, low_score=None):
    return build_summary(count, rng.binomialvariate(count, rate), low_score)


def sample_stable_groups(rng, group_count):
    """Each group has its own rate, and up to about 100,000 decisions in a period."""
    groups = {}
    for index in range(group_count):
        mean_count, rate = 10 ** rng.uniform(0, 5), rng.choice([0.001, 0.04, 0.1, 0.5, 0.95])
        counts = [rng.binomialvariate(10**7, mean_count / 10**7) for _ in range(2)]
        summaries = (sample_summary(rng, count, rate, low_score=10) for count in counts)
        groups[f"m{index % 3}", f"t{index // 3}"] = Group(*summaries)
    return groups


def compare_groups(groups, criteria=DriftCriteria(), keys=KEYS):  # noqa: B008
    return compare_periods(SegmentStatistics(keys, groups=groups), criteria)


def build_group(previous=(0, 0), current=(0, 0)):
    return Group(build_summary(*current), build_summary(*previous))


@pytest.mark.parametrize(
    ("group_count", "run_count"), [(1, 2000), (10, 300), (100, 40), (1000, 4), (3000, 2)]
)
def test_without_a_change_at_most_one_run_in_a_hundred_finds_drift(group_count, run_count):
    """There is no minimum change here, so that only the intervals prevent a false alarm."""
    rng = random.Random(group_count)
    comparisons = (
        compare_groups(sample_stable_groups(rng, group_count), NO_MINIMUM) for _ in range(run_count)
    )
    assert sum(bool(c.list_drifted_segments()) for c in comparisons) <= ceil(run_count / 100)


@pytest.mark.parametrize(("group_count", "decision_count"), [(1, 100), (30, 150), (1000, 200)])
def test_a_change_from_4_to_40_percent_is_found(group_count, decision_count):
    rng, stable_group = random.Random(group_count), build_group((100, 4), (100, 4))
    groups = {("m", f"t{index}"): stable_group for index in range(group_count)}
    # The correction depends only on the number of groups, so one run can hold many trials.
    trial_count, found_count = min(group_count, 200), 0
    for _ in range(run_count := 200 // trial_count):
        for segment in list(groups)[:trial_count]:
            groups[segment] = Group(*(sample_summary(rng, decision_count, r) for r in (0.4, 0.04)))
        found_count += len(compare_groups(groups).list_drifted_segments())
    assert found_count >= 0.95 * trial_count * run_count


def test_a_trivial_change_in_a_huge_group_is_drift_only_without_a_minimum():
    groups = {("m", "t"): build_group((10**8, 4 * 10**6, 10), (10**8, 5 * 10**6, 10))}
    [comparison] = compare_groups(groups).groups.values()
    assert not comparison.has_drift
    [comparison] = compare_groups(groups, NO_MINIMUM).groups.values()
    assert [change.is_drift for change in comparison.changes.values()] == [True, True]


def test_a_score_can_drift_while_the_stop_rate_is_constant():
    groups = {("m", "t"): build_group((1000, 40, 10, 95), (1000, 40, 10, 85))}
    changes = compare_groups(groups).groups["m", "t"].changes
    assert (changes[STOP_RATE].is_drift, changes["aggregate"].is_drift) == (False, True)
    assert changes["aggregate"].difference.value == pytest.approx(-9.6)


def test_an_improvement_is_drift_unless_only_worse_changes_count():
    groups = {
        ("m", "better"): build_group((500, 200, 10), (500, 0, 10)),
        ("m", "worse"): build_group((400, 0), (400, 200)),
        ("m", "lower"): build_group((300, 0, 0, 95), (300, 0, 0, 50)),
    }
    assert compare_groups(groups).list_drifted_segments() == [*groups]
    criteria = DriftCriteria(is_worse_only=True)
    assert compare_groups(groups, criteria).list_drifted_segments() == [*groups][1:]


@pytest.mark.parametrize("canary_counts", [(0, 0), (10, 4)])
def test_a_new_model_is_compared_with_the_model_that_it_replaced_for_its_tenant(canary_counts):
    comparison = compare_groups(
        {
            ("old", "acme"): build_group(previous=(300, 12)),
            ("new", "acme"): build_group(canary_counts, (300, 120)),
            ("old", "strict"): build_group(previous=(30_000, 12_000)),
            ("new", "strict"): build_group(current=(30_000, 12_000)),
        }
    )
    assert list(comparison.groups) == [("new", "strict"), ("new", "acme")]
    assert comparison.list_drifted_segments() == [("new", "acme")]
    group = comparison.groups["new", "acme"]
    assert group.baseline_count == 300 + canary_counts[0]
    assert group.replaced_segments == [("old", "acme")]


def test_a_rare_model_and_a_new_tenant_are_not_compared_with_other_groups():
    comparison = compare_groups(
        {
            ("usual", "acme"): build_group((5000, 50), (5000, 50)),
            ("rare", "acme"): build_group(current=(10, 10)),
            ("usual", "new"): build_group(current=(5000, 4000)),
        }
    )
    assert list(comparison.groups) == [("usual", "acme")]


def test_a_key_that_only_the_previous_period_has_is_missing_data():
    groups = {("m", "t"): build_group((300, 12)), ("m", None): build_group((30, 1), (300, 12))}
    cause = compare_groups(groups).describe_missing_data()
    assert cause == "no decision of the current period has metadata.tenant"


def test_a_metadata_key_is_pooled_only_as_a_version_key():
    keys = ("metadata.prompt",)
    groups = {("v1",): build_group(previous=(300, 12)), ("v2",): build_group(current=(300, 120))}
    cause = compare_groups(groups, keys=keys).describe_missing_data()
    assert cause == "no group has decisions in both periods"
    comparison = compare_groups(groups, DriftCriteria(version_keys=keys), keys)
    assert comparison.list_drifted_segments() == [("v2",)]
