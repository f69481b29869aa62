from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from scoregate_processor.audit import tables
from scoregate_processor.audit.database import Database
from scoregate_processor.storage import terms
from tests.support.audit import (
    build_decision,
    build_receipt,
    export_event_ids,
    run_audit,
    store_records,
)

ANN, BOB = {"user": "ann@example.com"}, {"user": "bob@example.com"}
EARLIER = "2026-01-04T12:00:00Z"
LATER = (datetime.now(UTC) + timedelta(days=1)).isoformat()


def erase_ann(url, *arguments):
    run_audit(url, "prune", "--metadata", "user=ann@example.com", *arguments)


def test_redelivered_records_stay_erased_and_the_value_is_not_kept(db):
    records = {
        "decisions": [build_decision("a", metadata=ANN), build_decision("b", metadata=BOB)],
        "replays": [build_decision("a", replay_id="r"), build_decision("b", replay_id="r")],
        "receipts": [build_receipt("a"), build_receipt("b")],
    }
    store_records(db, **records)
    erase_ann(db)
    for kind, values in records.items():
        assert store_records(db, **{kind: values}) == 0
    run_audit(db, "show", "a", exit_code=1)
    with closing(Database(db)) as database, database.open_connection() as connection:
        content = str([connection.execute(select(t)).all() for t in tables.schema.sorted_tables])
    assert "bob@" in content
    assert "ann@" not in content


def test_records_in_flight_are_erased_with_what_was_stored_for_their_events(db):
    store_records(db, receipts=[build_receipt("queued")])
    erase_ann(db)
    decisions = [
        build_decision("queued", metadata=ANN),
        build_decision("undecided", at=LATER, created_at=EARLIER, metadata=ANN),
    ]
    assert store_records(db, decisions=decisions, receipts=[build_receipt("undecided")]) == 0
    assert store_records(db, receipts=[build_receipt("queued", at=LATER)]) == 0
    run_audit(db, "show", "queued", exit_code=1)


def test_an_erased_event_that_is_decided_again_stays_erased(sqlite):
    store_records(sqlite, decisions=[build_decision("e", metadata=ANN)])
    erase_ann(sqlite)
    assert store_records(sqlite, decisions=[build_decision("e", at=LATER, metadata=ANN)]) == 0


@pytest.mark.parametrize("created_at", [None, EARLIER])
def test_a_later_replay_of_earlier_events_is_not_stored(db, created_at):
    store_records(db, decisions=[build_decision("stored", metadata=ANN)])
    erase_ann(db)
    fields = {"at": LATER, "created_at": created_at, "replay_id": "r"}
    replays = [build_decision(name, metadata=ANN, **fields) for name in ("stored", "never stored")]
    store_records(db, replays=[*replays, build_decision("other", metadata=BOB, **fields)])
    assert export_event_ids(db, "--replay", "r") == ["other"]


@pytest.mark.parametrize("created_at", [None, LATER], ids=["without_time", "with_time"])
def test_later_traffic_of_the_same_user_is_stored_with_its_replays_and_receipts(db, created_at):
    store_records(db, decisions=[build_decision("reused", metadata=ANN)])
    erase_ann(db)
    fields = {"at": LATER, "created_at": created_at, "metadata": ANN}
    event_ids = ["new", "reused"]
    stored_count = store_records(
        db,
        decisions=[build_decision(name, decision_id=name, **fields) for name in event_ids],
        replays=[build_decision(name, replay_id="r", **fields) for name in event_ids],
        receipts=map(build_receipt, event_ids),
    )
    assert stored_count == 6
    replays = [build_decision(name, replay_id="s", **fields) for name in event_ids]
    assert store_records(db, replays=replays) == 2


def test_replays_of_a_reused_event_id_are_distinguished_by_source(sqlite):
    def build_records(offset, at, **fields):
        source = {"topic": "t", "partition": 0, "offset": offset}
        decision_id = f"{offset}{fields}"
        return [
            build_decision(
                "e", at=at, decision_id=decision_id, metadata=ANN, source=source, **fields
            )
        ]

    store_records(sqlite, decisions=build_records(1, EARLIER))
    erase_ann(sqlite)
    store_records(sqlite, decisions=build_records(2, LATER))
    assert store_records(sqlite, replays=build_records(1, LATER, replay_id="r")) == 0
    assert store_records(sqlite, replays=build_records(2, LATER, replay_id="r")) == 1


def test_an_erasure_covers_only_what_matches_all_of_its_conditions(db):
    store_records(db)
    erase_ann(db, "--metadata", "tenant=acme", "--before", "2026-06-01")
    acme = {"tenant": "acme"}
    decisions = [
        build_decision("erased", metadata=ANN | acme),
        build_decision("wide", metadata=ANN | acme | {f"k{n}": n for n in range(300)}),
        build_decision("other tenant", metadata=ANN),
        build_decision("other user", metadata=BOB | acme),
        build_decision("after", at="2026-06-01T00:00:00Z", metadata=ANN | acme),
    ]
    store_records(db, decisions=decisions)
    assert export_event_ids(db) == ["other tenant", "other user", "after"]


def test_a_value_with_the_same_code_is_not_erased(sqlite):
    assert terms.encode_term((".user", "plumless")) == terms.encode_term((".user", "buckeroo"))
    store_records(sqlite)
    run_audit(sqlite, "prune", "--metadata", "user=plumless")
    users = "plumless", "buckeroo"
    store_records(sqlite, decisions=[build_decision(u, metadata={"user": u}) for u in users])
    assert export_event_ids(sqlite) == ["buckeroo"]


@pytest.mark.parametrize(("version", "should_warn"), [("0.1.0", True), ("0.2.0", False)])
def test_an_erasure_warns_of_decisions_without_request_metadata(sqlite, version, should_warn):
    store_records(sqlite, decisions=[build_decision("e", scorer_version=version)])
    result = run_audit(sqlite, "prune", "--metadata", "user=ann")
    assert ("cannot match them" in result.stderr) == should_warn


def test_a_dry_run_erases_nothing_that_arrives_later(sqlite):
    store_records(sqlite)
    erase_ann(sqlite, "--dry-run")
    assert store_records(sqlite, decisions=[build_decision("e", metadata=ANN)]) == 1
