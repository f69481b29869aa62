"""The database and the archive give the same statistics for the same records."""

import json
import random
import tempfile
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from scoregate_processor.archive import deduplication, stats_query
from scoregate_processor.cli import main
from scoregate_processor.stats import summary
from tests.support.archive import archive_records, build_record
from tests.support.audit import build_decision, store_records

START = datetime(2026, 1, 1, tzinfo=UTC)
TEXTS = ["a", "b", "", "a, b", "it's", "\\", "x\0y", "é😀", "'); DROP TABLE d; --", "%", '"']
PATHS = ["tenant", "Tenant", "user.id", "it's", "a\\b", "x\0y", "é", "]"]
KEYS = ["response_model", "model", "policy", *(f"metadata.{path}" for path in PATHS)]
METADATA_VALUES = [*TEXTS, 7, "7", 1.5, True, None, 2**70, [], ["b", "a", "b"], [7, ["a"]]]
SCORES = [
    0,
    -0.0,
    1e300,
    0.004,
    0.005,
    28.999999,
    49.995,
    79.99,
    80,
    99.999,
    100,
    -1,
    100.01,
    None,
    "9",
    True,
]
FILTERS = [
    *[[]] * 6,
    ["--outcome", "block"],
    ["--reason", "bad"],
    ["--policy", "a@1"],
    ["--model", "it's"],
    ["--metadata", "Tenant=a"],
]


def format_time(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def generate_decisions(rng, count):
    """Some are delivered again, later and with another outcome, policy and scores."""
    events = []
    for index in range(count):
        metadata = {path: rng.choice(METADATA_VALUES) for path in rng.sample(PATHS, 4)}
        events.append(
            {
                "event_id": str(index),
                "created_at": rng.choice([None, *[format_time(rng.randrange(0, 100, 5))] * 3]),
                "model": rng.choice([None, *TEXTS]),
                "response_model": rng.choice([None, *TEXTS[:3]]),
                "metadata": metadata | rng.choice([{}, {"user": {"id": 7}}]),
                "partial": rng.random() < 0.05,
                "replay_id": "r" if rng.random() < 0.05 else None,
            }
        )
    return [
        build_decision(
            outcome=rng.choice(["allow", "block", "fallback"]),
            at=format_time(rng.randrange(100)),
            policy={"name": rng.choice(TEXTS[:5]), "version": "1", "fingerprint": "f"},
            details={
                "metrics": {
                    name: rng.choice([*SCORES, *[rng.uniform(0, 100)] * 10])
                    for name in rng.sample([*summary.METRIC_NAMES, "base_aggregate", "other"], 4)
                }
            },
            **event,
        )
        for event in rng.choices(events, k=count * 3 // 2)
    ]


def fill_stores(rng, decisions, database_url, archive_url):
    """The archive's files are written out of log order."""
    store_records(database_url, decisions=decisions)
    records = [
        build_record("decisions", decision, partition=rng.randrange(2), timestamp=index + 1)
        for index, decision in enumerate(decisions)
    ]
    for partition in 1, 0:
        archive_records(archive_url, decisions=[r for r in records if r.partition == partition])


def run_stats(*arguments):
    return CliRunner().invoke(main, ["audit", "stats", *arguments], catch_exceptions=False)


def assert_equal_output(database_url, archive_url, *arguments):
    expected = run_stats("--db", database_url, "--json", *arguments)
    actual = run_stats("--archive", archive_url, "--json", *arguments)
    assert (expected.exit_code, actual.exit_code) == (0, 0), expected.output + actual.output
    assert json.loads(actual.stdout) == json.loads(expected.stdout)
    return json.loads(actual.stdout)["groups"]


time_options = st.integers(0, 20).flatmap(
    lambda step: st.sampled_from(
        [
            [],
            ["--since", format_time(5 * step)],
            ["--until", format_time(5 * step), "--since", format_time(5 * step - 33)],
            ["--until", format_time(5 * step), "--compare", "25s"],
        ]
    )
)
queries = st.tuples(
    st.lists(st.sampled_from(KEYS), min_size=1, max_size=3), time_options, st.sampled_from(FILTERS)
).filter(
    lambda query: "--compare" not in query[1] or {"--outcome", "--reason"}.isdisjoint(query[2])
)


@settings(max_examples=8, deadline=None)
@given(st.integers(), st.lists(queries, min_size=2, max_size=2), st.sampled_from([15, 1000]))
def test_any_records_and_query_give_equal_statistics(seed, queries, max_row_count):
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(stats_query, "MAX_SLICE_ROW_COUNT", max_row_count)
        monkeypatch.setattr(stats_query, "_MAX_JOINED_ROW_COUNT", max_row_count // 10)
        monkeypatch.setattr(deduplication, "MAX_BUFFERED_ROW_COUNT", max_row_count)
        urls = f"sqlite:///{directory}/audit.db", f"{directory}/archive"
        fill_stores(rng, generate_decisions(rng, 80), *urls)
        for keys, times, filters in queries:
            assert_equal_output(*urls, "--by", ",".join(keys), *times, *filters)


def test_every_key_gives_equal_statistics_on_each_database(db, tmp_path):
    rng = random.Random(1)
    decisions = generate_decisions(rng, 1000)
    fill_stores(rng, decisions, db, str(tmp_path / "archive"))
    records = [r for r in map(json.loads, decisions) if not (r["partial"] or r["replay_id"])]
    for keys in KEYS[:8], KEYS[8:]:
        groups = assert_equal_output(db, str(tmp_path / "archive"), "--by", ",".join(keys))
        assert sum(group["count"] for group in groups) == len({r["decision_id"] for r in records})


def test_keys_whose_combinations_exceed_64_bits_give_equal_statistics(sqlite, tmp_path):
    decisions = [build_decision(str(n), metadata=dict.fromkeys("abcdefgh", n)) for n in range(300)]
    fill_stores(random.Random(1), decisions, sqlite, url := str(tmp_path / "archive"))
    keys = ",".join(f"metadata.{path}" for path in "abcdefgh")
    assert len(assert_equal_output(sqlite, url, "--by", keys)) == 300


@pytest.mark.parametrize(
    ("arguments", "expected_names"),
    [
        ("--until 1960-01-01", []),
        ("--until 1971-01-01", ["zero"]),
        ("--since 0001-01-01", ["early", "late", "max", "skewed", "zero"]),
        ("--since 2026-01-10", ["late", "skewed"]),
        ("--since 2025-12-01 --until 9999-06-01", ["early", "late", "max", "skewed"]),
    ],
)
def test_extreme_times_give_equal_statistics(sqlite, tmp_path, arguments, expected_names):
    """A decision more than a day before `--since` is not counted, whatever its event's time."""
    times = {
        "zero": ("0001-01-01T00:00:00Z", "2026-01-01T00:00:00Z"),
        "max": ("9999-12-31T00:00:00Z", "2026-01-01T00:00:00Z"),
        "early": ("2026-01-11T00:00:00Z", "2026-01-08T23:59:59Z"),
        "skewed": ("2026-01-11T00:00:00Z", "2026-01-09T00:00:00Z"),
        "late": ("2026-01-11T00:00:00Z", "2026-06-01T00:00:00Z"),
    }
    decisions = [
        build_decision(name, at=decided_at, created_at=created_at, response_model=name)
        for name, (created_at, decided_at) in times.items()
    ]
    fill_stores(random.Random(1), decisions, sqlite, url := str(tmp_path / "archive"))
    groups = assert_equal_output(sqlite, url, *arguments.split())
    assert [group["key"]["response_model"] for group in groups] == expected_names


def test_an_empty_archive_has_no_groups(sqlite, tmp_path):
    store_records(sqlite)
    assert assert_equal_output(sqlite, archive_records(tmp_path / "archive")) == []


@pytest.mark.parametrize(("group_count", "expected_exit_code"), [(5, 0), (6, 2), (30, 2)])
def test_both_stores_refuse_too_many_groups(
    sqlite, tmp_path, monkeypatch, group_count, expected_exit_code
):
    monkeypatch.setattr(summary, "MAX_GROUP_COUNT", 5)
    monkeypatch.setattr("scoregate_processor.archive.stats_accumulator._MAX_SEGMENT_COUNT", 20)
    decisions = [build_decision(str(n), metadata={"user": n}) for n in range(group_count)]
    fill_stores(random.Random(1), decisions, sqlite, str(tmp_path / "archive"))
    for store in ["--db", sqlite], ["--archive", str(tmp_path / "archive")]:
        result = run_stats(*store, "--by", "metadata.user")
        assert result.exit_code == expected_exit_code
        assert ("gives more than 5 groups" in result.stderr) == bool(expected_exit_code)
