import json
from math import ceil, floor
from statistics import fmean, pvariance

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.stats.summary import ScoreSummary
from tests.processor.audit.test_migrations import load_version_1_dump
from tests.support.audit import build_decision, export_lines, run_audit, store_records
from tests.support.drift import COMPARE_OPTIONS, build_upgrade_decisions

BY_MODEL_AND_TENANT = ["--by", "response_model,metadata.tenant"]


@pytest.fixture(scope="module")
def upgrade_db(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('stats')}/audit.db"
    store_records(url, decisions=build_upgrade_decisions())
    return url


def read_stats(url, *arguments, **settings):
    return json.loads(run_audit(url, "stats", "--json", *arguments, **settings).stdout)


@given(
    st.lists(st.integers(0, 10_000).map(lambda units: units / 100), min_size=1), st.integers(0, 9)
)
def test_merged_summaries_give_the_exact_mean_and_percentiles_rounded_down(scores, split_index):
    summary, other = ScoreSummary(), ScoreSummary()
    for index, score in enumerate(scores):
        (summary if index < split_index else other).add_score(score)
    summary.add_summary(other)
    assert (summary.mean, summary.variance) == pytest.approx((fmean(scores), pvariance(scores)))
    assert summary.compute_percentiles([5, 50, 95]) == [
        floor(sorted(scores)[ceil(len(scores) * percent / 100) - 1]) for percent in (5, 50, 95)
    ]


def test_groups_are_selected_by_the_time_of_the_event(upgrade_db):
    times = ["--since", "2026-01-08", "--until", "2026-01-15"]
    percentiles = {"p5": 20, "p25": 20, "p50": 90, "p75": 90, "p95": 90}
    assert read_stats(upgrade_db, *BY_MODEL_AND_TENANT, *times, "--metadata", "tenant=acme") == {
        "since": "2026-01-08T00:00:00Z",
        "until": "2026-01-15T00:00:00Z",
        "groups": [
            {
                "key": {"response_model": "gpt-new", "metadata.tenant": "acme"},
                "count": 200,
                "stopped_count": 80,
                "stop_rate": 0.4,
                "scores": {"aggregate": {"count": 200, "mean": 62.0, **percentiles}},
            }
        ],
    }


def test_the_table_groups_by_served_model_by_default(upgrade_db):
    assert run_audit(upgrade_db, "stats").stdout.splitlines() == [
        "RESPONSE_MODEL  DECISIONS  STOPPED  STOP RATE  AGGREGATE",
        "gpt-new         400        88       22%        20/90/90",
        "gpt-old         400        16       4%         90/90/90",
    ]
    assert "1 of 2 groups" in run_audit(upgrade_db, "stats", "--limit", 1).stderr


@pytest.mark.parametrize("keys", ["response_model,metadata.tenant", "model,metadata.tenant"])
def test_an_upgrade_that_affects_one_tenant_fails_the_job(upgrade_db, keys):
    arguments = ["--by", keys, *COMPARE_OPTIONS]
    result = read_stats(upgrade_db, *arguments, "--fail-on-drift", exit_code=2)
    [group] = [group for group in result["groups"] if group["drifted"]]
    assert group["key"]["metadata.tenant"] == "acme"
    change = group["change"]["stop_rate"]
    assert (change["baseline"], change["difference"]) == (0.04, 0.36)
    assert 0.2 < change["interval"][0] < 0.36 < change["interval"][1] < 0.5
    assert result["comparison"]["compared_group_count"] == 2
    replaced = [{"response_model": "gpt-old", "metadata.tenant": "acme"}]
    assert group["change"]["replaced"] == (replaced if "response_model" in keys else [])
    assert read_stats(upgrade_db, *arguments) == result
    read_stats(upgrade_db, *arguments, "--fail-on-drift", "--metadata", "tenant=globex")
    thresholds = ["--min-rate-change", "30%", "--min-score-change", "30"]
    read_stats(upgrade_db, *arguments, "--fail-on-drift", *thresholds)


def test_the_comparison_table_and_the_messages_name_the_drift(upgrade_db):
    result = run_audit(upgrade_db, "stats", *BY_MODEL_AND_TENANT, *COMPARE_OPTIONS)
    rows = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert rows[1].startswith("gpt-new acme drift (rollout) 200 → 200 4% → 40% +36.0 [+2")
    assert rows[3] == "gpt-old acme no traffic 200 → 0 4% → – - - -"
    assert "Drift in 1 of 2 groups. Not compared: 2 groups" in result.stderr
    assert "tenant=acme (gained traffic from gpt-old)\n" in result.stderr
    assert "mean aggregate 87.2 → 62.0" in result.stderr


@pytest.mark.parametrize(
    ("until", "expected_cause"),
    [
        ("2026-01-08", "the previous period has no decisions"),
        ("2026-01-22", "the current period has no decisions"),
        ("2025-01-01", "neither period has decisions"),
    ],
)
def test_an_empty_period_is_reported_and_fails_the_job(upgrade_db, until, expected_cause):
    arguments = ["--compare", "7d", "--until", until]
    assert (
        f"Nothing was compared: {expected_cause}"
        in run_audit(upgrade_db, "stats", *arguments).stderr
    )
    result = read_stats(upgrade_db, *arguments, "--fail-on-drift", exit_code=2)
    assert result["comparison"]["missing_data"] == expected_cause


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--fail-on-drift", "--fail-on-drift needs --compare"),
        ("--min-rate-change 5%", "--min-rate-change needs --compare"),
        ("--compare 7", "--compare must be a positive duration"),
        ("--compare 0d", "--compare must be a positive duration"),
        ("--compare 99999w", "--compare is too long"),
        ("--compare 7d --since 1d", "--since cannot be used with --compare"),
        ("--compare 7d --min-score-change nan", "must be a number from 0 to 100"),
        ("--compare 7d --version-key policy", "--version-key must be a key of --by"),
        ("--since 1d --until 2d", "--since must be earlier than --until"),
        ("--compare 7d --reason cut-off", "--reason cannot be used with --compare"),
        ("--compare 7d --outcome block", "--outcome cannot be used with --compare"),
        ("--by tenant", "write 'metadata.tenant'"),
    ],
)
def test_invalid_options_are_rejected(upgrade_db, arguments, expected_message):
    result = run_audit(upgrade_db, "stats", *arguments.split(), exit_code=2)
    assert expected_message in result.stderr


@pytest.mark.parametrize("keys", ["metadata.tennant", "model,metadata.tennant"])
def test_a_key_that_no_decision_has_is_reported_and_fails_the_job(upgrade_db, keys):
    assert "No decision has metadata.tennant" in run_audit(upgrade_db, "stats", "--by", keys).stderr
    arguments = ["--by", keys, *COMPARE_OPTIONS, "--fail-on-drift", "--metadata", "tenant=globex"]
    result = run_audit(upgrade_db, "stats", *arguments, "--json", exit_code=2)
    expected_cause = "no decision of the current period has metadata.tennant"
    assert f"Drift in 0 of 1 group. The comparison is incomplete: {expected_cause}" in result.stderr
    assert json.loads(result.stdout)["comparison"]["missing_data"] == expected_cause


def test_a_long_value_keeps_the_columns_aligned(sqlite):
    names = ["a" * 60, "b" * 200, "c"]
    store_records(sqlite, decisions=[build_decision(name, response_model=name) for name in names])
    heading, *rows = run_audit(sqlite, "stats").stdout.splitlines()
    assert [heading.index("DECISIONS"), *(row.index("1") for row in rows)] == [62] * 4


def test_control_characters_do_not_reach_the_terminal(sqlite):
    name = "\x1b[2J\x9b\u202e\n"
    store_records(sqlite, decisions=[build_decision("a", metadata={name + "k": name})])
    for options in [], ["--json"], ["--compare", "7d", "--until", "2026-01-05"]:
        output = run_audit(
            sqlite, "stats", "--by", f"metadata.{name}k", *options, color=True
        ).output
        assert output.replace("\n", "").isprintable()
    [group] = read_stats(sqlite, "--by", f"metadata.{name}k")["groups"]
    assert group["key"] == {f"metadata.{name}k": name}


def test_schema_version_1_is_read_without_a_migration(db):
    load_version_1_dump(db)
    outcomes = [json.loads(line)["outcome"] for line in export_lines(db)]
    [group] = read_stats(db)["groups"]
    assert group["key"] == {"response_model": None}
    assert (group["count"], group["count"] - group["stopped_count"]) == (
        len(outcomes),
        outcomes.count("allow"),
    )
    assert "has schema version 1" in run_audit(db, "prunes", exit_code=2).stderr
