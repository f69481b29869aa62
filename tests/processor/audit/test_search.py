import re
from datetime import UTC, datetime, timedelta

import pytest

from scoregate_processor.audit.database_reader import build_event_query
from scoregate_processor.audit.schema_version import open_database
from scoregate_processor.audit.search import DecisionFilter, DecisionScan, StoredDecision
from scoregate_processor.audit.summary import summarize_decisions
from scoregate_processor.runtime.times import parse_time
from scoregate_processor.storage import terms
from tests.support.audit import (
    build_decision,
    build_receipt,
    export_csv_rows,
    export_event_ids,
    export_lines,
    run_audit,
    store_records,
)

V2 = {"name": "bot", "version": "2", "fingerprint": "f2"}
DECISIONS = [
    build_decision(
        "a", at="2026-01-01T00:00:00Z", model="gpt", metadata={"tenant": "acme", "n": 7}
    ),
    build_decision(
        "b", "block", "2026-01-02T00:00:00Z", reason_code="short,rude", metadata={"x": "y=z"}
    ),
    build_decision(
        "c",
        "fallback",
        "2026-01-03T00:00:00Z",
        policy=V2,
        details={"failures": ["rude"]},
        metadata={"tenant": "acme", "user": {"id": "u1"}, "tags": ["p", True], "x=y": "z"},
    ),
]
FILTERS = {
    "": "abc",
    "--since 2026-01-02": "bc",
    "--until 2026-01-02": "a",
    "--outcome block": "b",
    "--reason rude": "bc",
    "--reason rud": "",
    "--reason quality.fallback": "c",
    "--policy bot": "abc",
    "--policy bot@2": "c",
    "--policy f1": "ab",
    "--model gpt": "a",
    "--model GPT": "",
    "--metadata tenant=acme": "ac",
    "--metadata tenant=acme --metadata n=7": "a",
    "--metadata user.id=u1 --metadata tags=true": "c",
    "--metadata x=y=z": "b",
    '--metadata {"x=y":"z"}': "c",
    "--metadata model=gpt": "",
    "--replay r1": "a",
    "--replay r1 --outcome allow": "",
}


def test_each_filter_selects_only_its_decisions(db):
    store_records(db, decisions=DECISIONS, replays=[build_decision("a", "block", replay_id="r1")])
    assert {
        arguments: "".join(export_event_ids(db, *arguments.split())) for arguments in FILTERS
    } == FILTERS


def test_terms_whose_codes_collide_are_distinguished(sqlite):
    first, second = "plumless", "buckeroo"
    assert terms.encode_term(("model", first)) == terms.encode_term(("model", second))
    store_records(
        sqlite, decisions=[build_decision(f"e{n}", model=second if n else first) for n in range(9)]
    )
    listed = run_audit(sqlite, "list", "--model", first, "--limit", 1).stdout
    assert [line.split()[1] for line in listed.splitlines()] == ["EVENT", "e0"]


def test_the_workers_policy_variable_is_no_filter(sqlite):
    store_records(sqlite, decisions=DECISIONS)
    environment = {"SCOREGATE_POLICY": "policy.yaml", "SCOREGATE_MODEL": "nli"}
    assert len(run_audit(sqlite, "export", env=environment).stdout.splitlines()) == 3
    assert (
        len(run_audit(sqlite, "export", env={"SCOREGATE_POLICY_NAME": "f2"}).stdout.splitlines())
        == 1
    )


def test_list_is_newest_first_and_reports_more_matches_or_none(sqlite):
    store_records(sqlite, decisions=DECISIONS)
    result = run_audit(sqlite, "list", "--limit", 2)
    assert result.stdout.splitlines() == [
        "TIME                  EVENT  OUTCOME   POLICY  MODEL  DELIVERED  REASONS",
        "2026-01-03T00:00:00Z  c      fallback  bot@2   -      fallback   rude",
        "2026-01-02T00:00:00Z  b      block     bot@1   -      nothing    short, rude",
    ]
    assert "newest 2" in result.stderr
    assert run_audit(sqlite, "list", "--limit", 3).stderr == ""
    assert run_audit(sqlite, "list", "--model", "none").stderr == "No decision matches.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--replay r2", "no replay 'r2'"),
        ("--replay r1 --delivered answer", "delivers nothing"),
        ("--since yesterday", "is not a time"),
        ("--since 20270104", "is not a time"),
        ("--since 99999999999d", "is not a time"),
        ("--since 1h --until 2h", "earlier than"),
        ("--metadata tenant", "needs a key and a value"),
        ("--metadata {}", "needs a key and a value"),
        ("--metadata {a", "not JSON"),
    ],
)
def test_a_bad_filter_is_refused(sqlite, arguments, message):
    store_records(sqlite, replays=[build_decision("a", replay_id="r1")])
    result = run_audit(sqlite, "export", "--format", "csv", *arguments.split(), exit_code=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_times_dates_and_ages_are_read_in_utc():
    now = datetime(2026, 1, 4, 12, tzinfo=UTC)
    assert parse_time("36h", now) == parse_time("1.5d", now) == parse_time("2026-01-03", now)
    assert (
        parse_time("2026-01-04t14:00:00+02:00", now) == parse_time("2026-01-04 12:00", now) == now
    )
    assert parse_time("90s", now) == now - timedelta(seconds=90)


def test_the_summary_counts_live_decisions(sqlite):
    store_records(
        sqlite, decisions=DECISIONS, replays=[build_decision("a", "block", replay_id="r1")]
    )
    summary = summarize_decisions(sqlite)
    assert summary.outcomes == {"allow": 1, "fallback": 1, "block": 1}
    assert (summary.total, summary.reasons) == (3, [("rude", 2), ("short", 1)])


def test_sqlite_searches_indexes_and_seeks_to_each_page(sqlite):
    store_records(sqlite)
    decision_filter = DecisionFilter(since=datetime.now(UTC), terms=frozenset({("model", "m")}))
    plans = []
    with open_database(sqlite) as database, database.open_connection() as connection:
        for query in (
            build_event_query("e"),
            DecisionScan(decision_filter).build_page_query(StoredDecision(1, 1, "", None)),
        ):
            sql = query.compile(connection, compile_kwargs={"literal_binds": True})
            plans.append(str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}").all()))
    assert "INDEX audit_decisions_by_event" in plans[0]
    assert "COVERING INDEX audit_decisions_by_time (replay_id=? AND " in plans[1]
    assert "SCAN" not in "".join(plans)


def test_the_delivered_filter_and_field_follow_receipts(db, tmp_path):
    decisions = [
        build_decision("late", "fallback"),
        build_decision("observed", "block", observed=True),
        build_decision("replaced", "fallback"),
        build_decision("disconnected"),
        build_decision("allowed"),
    ]
    receipts = [
        build_receipt("late", "answer"),
        build_receipt("disconnected", "answer", at=0),
        build_receipt("disconnected", cause="disconnect"),
    ]
    store_records(db, decisions=decisions, replays=[build_decision("late", replay_id="r")])
    store_records(db, receipts=receipts)
    assert export_lines(db, "--delivered", "answer", "--outcome", "fallback") == decisions[:1]
    assert export_event_ids(db, "--delivered", "answer") == ["late", "observed", "allowed"]
    assert export_event_ids(db, "--delivered", "nothing") == ["disconnected"]
    expected = ["answer", "answer", "fallback", "nothing", "answer"]
    assert [row["delivered"] for row in export_csv_rows(db)] == expected
    assert export_csv_rows(db, "--replay", "r")[0]["delivered"] == ""
    assert re.search(r"late +fallback +bot@1 +- +answer", run_audit(db, "list").stdout)
    run_audit(db, "report", "-o", tmp_path / "page.html")
    assert "delivered despite 2 of the blocks" in (tmp_path / "page.html").read_text("utf-8")


def test_a_failed_assertion_is_found_and_exported_whatever_the_outcome(db, tmp_path):
    def build_details(status, failures=()):
        assertion = {"name": "trial", "status": status, "mode": "audit"}
        return {"assertions": [assertion], "failures": failures}

    decisions = [
        build_decision("allowed", details=build_details("failed")),
        build_decision("blocked", "block", details=build_details("failed", ["bad"])),
        build_decision("passed", details=build_details("passed")),
    ]
    store_records(db, decisions=decisions)
    assert export_event_ids(db, "--reason", "trial") == ["allowed", "blocked"]
    assert [row["failed_assertions"] for row in export_csv_rows(db)] == ["trial", "trial", ""]
    assert "ok (not enforced: trial)" in run_audit(db, "list").stdout
    run_audit(db, "report", "-o", tmp_path / "page.html")
    assert "<code>trial</code>" in (tmp_path / "page.html").read_text("utf-8")
