import random
import re
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import Engine, event

from scoregate_processor.audit import database as databases
from tests.support.audit import (
    build_decision,
    build_receipt,
    export_event_ids,
    run_audit,
    store_records,
)

OLD, NEW = "2026-01-01T00:00:00Z", "2026-09-01T00:00:00Z"


def run_prune(url, *condition):
    """Return the output, after checking that a dry run counts the same and deletes nothing."""
    event_ids = export_event_ids(url)
    dry_run_output = run_audit(url, "prune", *condition, "--dry-run").stdout
    assert export_event_ids(url) == event_ids
    output = run_audit(url, "prune", *condition).stdout
    assert dry_run_output == output.replace("Deleted", "Would delete")
    return output


def test_prune_requires_a_condition(sqlite):
    store_records(sqlite, decisions=[build_decision("e")])
    assert "say what to delete" in run_audit(sqlite, "prune", exit_code=2).stderr
    assert (
        "needs a key"
        in run_audit(sqlite, "prune", "--metadata", '{"user": []}', exit_code=2).stderr
    )
    assert export_event_ids(sqlite) == ["e"]


def test_prune_by_age_deletes_the_later_replays_and_receipts_of_an_event(db):
    store_records(
        db,
        decisions=[
            *(build_decision(f"old{n}", at=OLD) for n in range(2100)),
            build_decision("new", at=NEW),
        ],
        replays=[build_decision(name, at=NEW, replay_id="r") for name in ("old1", "new", "filed")],
        receipts=[
            *(build_receipt(name, at=NEW) for name in ("old1", "pending")),
            *(build_receipt(name, at=OLD) for name in ("new", "never")),
        ],
    )
    output = run_prune(db, "--before", "2026-06-01")
    assert output == "Deleted decisions: 2,100, replayed decisions: 1, receipts: 2.\n"
    assert (export_event_ids(db), export_event_ids(db, "--replay", "r")) == (
        ["new"],
        ["new", "filed"],
    )
    for name, exit_code in {"old1": 1, "never": 1, "pending": 0}.items():
        run_audit(db, "show", name, exit_code=exit_code)
    assert "Receipts" in run_audit(db, "show", "new").stdout


def test_an_erasure_keeps_another_users_decision_under_the_same_event_id(db):
    ann, bob = {"user": "ann"}, {"user": "bob"}
    store_records(
        db,
        decisions=[
            build_decision("shared", metadata=ann),
            build_decision("shared", metadata=bob, decision_id="2"),
            build_decision("own", metadata=ann),
        ],
        replays=[
            build_decision("shared", metadata=ann, replay_id="r"),
            build_decision("shared", metadata=bob, replay_id="r", decision_id="3"),
            build_decision("filed", metadata=ann, replay_id="s"),
        ],
        receipts=[build_receipt("own"), build_receipt("filed")],
    )
    output = run_prune(db, "--metadata", "user=ann")
    assert output == "Deleted decisions: 2, replayed decisions: 2, receipts: 2.\n"
    for scope in (), ("--replay", "r"):
        assert (
            export_event_ids(db, *scope)
            == export_event_ids(db, *scope, "--metadata", "user=bob")
            == ["shared"]
        )


@pytest.mark.parametrize(
    "condition", ["--before 2026-06-01", "--metadata k=x", "--before 2026-06-01 --metadata k=x"]
)
def test_a_dry_run_counts_exactly_when_event_ids_overlap(db, condition):
    choose = random.Random(2).choice

    def build_random_decisions(replay_id):
        fields = ({"at": choose([OLD, NEW]), "metadata": {"k": choose("xy")}} for _ in range(80))
        return [
            build_decision(
                f"e{choose(range(70))}", decision_id=f"{replay_id}{n}", replay_id=replay_id, **f
            )
            for n, f in enumerate(fields)
        ]

    receipts = [build_receipt(f"e{n}", at=choose([OLD, NEW])) for n in range(80)]
    store_records(
        db,
        decisions=build_random_decisions(None),
        replays=build_random_decisions("r") + build_random_decisions("s"),
        receipts=receipts,
    )
    assert ": 0" not in run_prune(db, *condition.split())


def test_both_conditions_must_hold(sqlite):
    cases = {"a": (OLD, "x"), "b": (NEW, "x"), "c": (OLD, "y")}
    store_records(
        sqlite,
        decisions=[build_decision(e, at=t, metadata={"k": v}) for e, (t, v) in cases.items()],
    )
    run_audit(sqlite, "prune", "--before", "2026-06-01", "--metadata", "k=x")
    assert export_event_ids(sqlite) == ["c", "b"]


def test_erased_text_leaves_every_file_while_a_sink_holds_them_open(sqlite, tmp_path):
    def read_all_files():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir())

    store_records(sqlite)
    users = random.Random(1).choices(["ann", "bob", "cyd", "dee"], k=3000)
    with closing(sqlite3.connect(tmp_path / "audit.db")) as sink:
        sink.execute("SELECT * FROM audit_version").fetchall()
        decision = [
            build_decision(f"{u}-id-{n}", metadata={"user": u}) for n, u in enumerate(users)
        ]
        store_records(sqlite, decisions=decision)
        for user in "ann", "bob", "cyd":
            assert f"{user}-id".encode() in read_all_files()
            run_audit(sqlite, "prune", "--metadata", f"user={user}")
            assert f"{user}-id".encode() not in read_all_files()
    assert len(export_event_ids(sqlite)) == users.count("dee")


def test_prune_fails_if_an_open_reader_retains_copies(sqlite, tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "_SQLITE_LOCK_TIMEOUT_SECONDS", 0.01)
    store_records(sqlite, decisions=[build_decision("e", metadata={"user": "ann"})])
    with closing(sqlite3.connect(tmp_path / "audit.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM audit_decisions").fetchall()
        assert (
            "prune again"
            in run_audit(sqlite, "prune", "--metadata", "user=ann", exit_code=1).stderr
        )
    run_audit(sqlite, "prune", "--metadata", "user=ann")
    assert b"ann" not in (tmp_path / "audit.db").read_bytes()


@pytest.mark.parametrize("before", ["6m", "0s", "23h", "2999-01-01"])
def test_a_cutoff_less_than_a_day_ago_needs_confirmation(sqlite, before):
    store_records(sqlite, decisions=[build_decision("e")])
    assert "--yes" in run_audit(sqlite, "prune", "--before", before, exit_code=2).stderr
    assert "decisions: 1," in run_audit(sqlite, "prune", "--before", before, "--dry-run").stdout
    assert export_event_ids(sqlite) == ["e"]
    run_audit(sqlite, "prune", "--before", before, "--yes")
    assert export_event_ids(sqlite) == []


def test_a_cutoff_of_one_day_needs_no_confirmation(sqlite):
    store_records(sqlite, decisions=[build_decision("e")])
    assert "Deleted decisions: 1," in run_prune(sqlite, "--before", "24h")


def test_a_header_name_matches_in_any_case_but_its_value_does_not(db):
    values = {"a": "acme", "b": "Acme"}
    decisions = [build_decision(name, metadata={"x-tenant": v}) for name, v in values.items()]
    store_records(db, decisions=decisions)
    assert "Deleted decisions: 1," in run_prune(db, "--metadata", "X-Tenant=acme")
    assert store_records(db, decisions=decisions) == 0
    assert export_event_ids(db) == ["b"]


@pytest.mark.parametrize("option", ["user={}", '{{"user": {}}}'])
@pytest.mark.parametrize("user_id", [2**64 + 1, -(2**63) - 1, 10**40 + 1])
def test_an_integer_over_64_bits_matches_exactly_or_as_it_was_rounded(sqlite, option, user_id):
    values = {"number": user_id, "text": str(user_id), "rounded": float(user_id)}
    values |= {
        "next number": user_id - 2 if user_id < 0 else user_id + 2,
        "next text": f"{user_id}0",
    }
    decisions = [build_decision(name, metadata={"user": v}) for name, v in values.items()]
    store_records(sqlite, decisions=decisions)
    assert str(user_id) in run_audit(sqlite, "show", "number").stdout
    run_prune(sqlite, "--metadata", option.format(user_id))
    assert store_records(sqlite, decisions=decisions) == 0
    assert export_event_ids(sqlite) == ["next number", "next text"]


def test_each_prune_is_recorded_without_the_erased_value(db):
    decisions = [build_decision("a", metadata={"user": "ann"}), build_decision("b", at=OLD)]
    store_records(db, decisions=decisions, receipts=[build_receipt("a")])
    run_prune(db, "--metadata", "user=ann")
    run_prune(db, "--before", "2026-06-01")
    _, erasure, expiry = run_audit(db, "prunes").stdout.splitlines()
    assert re.fullmatch(r"\S+Z +\S+Z +- +user +1 +0 +1 +0", erasure)
    assert re.fullmatch(r"\S+Z +\S+Z +2026-06-01T00:00:00Z +- +1 +0 +0 +0", expiry)


def test_prune_uses_no_returning_clause(sqlite):
    """SQLite 3.34, which RHEL 9 ships, has no such clause."""
    statements = []

    def record_statement(connection, cursor, statement, *_):
        statements.append(statement)

    store_records(sqlite, decisions=[build_decision("e", metadata={"user": "ann"})])
    event.listen(Engine, "before_cursor_execute", record_statement)
    try:
        run_audit(sqlite, "prune", "--metadata", "user=ann")
    finally:
        event.remove(Engine, "before_cursor_execute", record_statement)
    assert any(statement.startswith("DELETE") for statement in statements)
    assert not any("RETURNING" in statement for statement in statements)
