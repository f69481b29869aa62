# ruff: noqa: F811 (imported fixtures are named again as arguments)
import asyncio
import json
import resource
import signal
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime

import psycopg
import pytest
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from scoregate_processor.audit.sink import DatabaseStore
from scoregate_processor.storage import writer
from scoregate_processor.storage.service import SinkService
from tests.support.audit import (
    build_decision,
    build_receipt,
    export_event_ids,
    export_lines,
    run_audit,
    store_records,
)
from tests.support.events import build_event, write_policy
from tests.support.postgres import PASSWORD, LocalPostgres, db, new_database, postgres, sqlite  # noqa: F401
from tests.support.stack import wait_until

STORED = "scoregate_audit_stored_total"


def start_sink(stack, url):
    return stack.start_service("audit", "sink", "--db", url)


def fetch_lag(stack, kind="decisions"):
    def fetch_offsets():
        with suppress(KafkaException):  # a new partition has no leader for a moment
            return stack.fetch_offsets("audit", kind)

    return sum(end - committed for committed, end in wait_until(fetch_offsets).values())


def wait_until_unready(sink, cause):
    wait_until(
        lambda: cause in sink.fetch_endpoint("/readyz")[1],
        description=f"{cause!r} in {sink.log_path}",
    )
    assert (sink.fetch_endpoint("/readyz")[0], sink.fetch_endpoint("/healthz")[0]) == (503, 200)
    wait_until(lambda: cause in sink.log)


def test_duplicates_and_a_killed_sink_leave_each_decision_once(stack, db):
    producer = stack.create_topics().create_producer(**{"enable.idempotence": True})

    def publish_decisions(numbers):
        later = [(n, "block") for n in numbers[::2]]
        for n, outcome in [*((n, "allow") for n in numbers), *later]:
            value = build_decision(f"e{n}", outcome)
            producer.produce(stack.cluster.get_topic("decisions"), value, partition=n % 3)
        assert producer.flush(30) == 0

    publish_decisions(range(24_000))
    killed_sink = start_sink(stack, db)
    wait_until(lambda: killed_sink.read_metric(STORED))
    killed_sink.stop_process(signal.SIGKILL)
    assert fetch_lag(stack) > 0
    publish_decisions(range(24_000, 25_000))
    sinks = [start_sink(stack, db), start_sink(stack, db)]
    wait_until(
        lambda: any(sink.read_metric(STORED) for sink in sinks)
    )  # cheaper to poll than the lag
    wait_until(lambda: fetch_lag(stack) == 0)
    # Use the log's order, because a producer that retries can swap two batches.
    log = [message.value() for message in stack.read_records("decisions")]
    first_values = {json.loads(value)["decision_id"]: value for value in reversed(log)}
    assert len(log) > len(first_values) == 25_000
    assert sorted(export_lines(db)) == sorted(first_values.values())
    assert sum(sink.read_metric("scoregate_audit_duplicates_total") for sink in sinks) > 0
    assert [sink.stop_process() for sink in sinks] == [0, 0]


def test_bad_records_are_dead_lettered_and_their_batch_is_stored(stack, sqlite):
    stack.create_topics()
    bad = [b"\xff", None, build_receipt("e"), build_decision("e", schema_version=2)]
    stack.produce_records(
        "decisions", [build_decision("a\0"), *bad, build_decision("z")], partition=0
    )
    stack.produce_records(
        "replays", [build_decision("live"), build_decision("z", "block", replay_id="r")]
    )
    stack.produce_records("receipts", [b"[]", build_receipt("z")])
    stack.produce_records("policies", [b"{}"], key=b"f1")
    sink = start_sink(stack, sqlite)
    wait_until(
        lambda: (
            sink.read_metric(STORED) == 4 and sink.read_metric("scoregate_dead_letters_total") == 7
        )
    )
    assert sink.stop_process() == 0
    assert {m.value() for m in stack.read_records("dead-letters")} == {
        *bad,
        build_decision("live"),
        b"[]",
        b"{}",
    }
    assert (export_event_ids(sqlite), export_event_ids(sqlite, "--replay", "r")) == (
        ["a\0", "z"],
        ["z"],
    )
    assert [fetch_lag(stack, k) for k in ("decisions", "replays", "receipts", "policies")] == [
        0
    ] * 4


def test_sink_retries_while_postgres_is_down_at_start_and_after_a_crash(stack):
    with LocalPostgres() as server:
        server.stop()
        url = server.url.replace("postgresql:", "postgres:")
        sink, stopped_sink = start_sink(stack, url), start_sink(stack, url)
        wait_until_unready(sink, "refused")
        wait_until_unready(stopped_sink, "refused")
        assert stopped_sink.stop_process() == 0
        server.start()
        sink.wait_until_ready()
        stack.produce_records("decisions", [build_decision("before")])
        wait_until(lambda: fetch_lag(stack) == 0)
        server.stop()
        stack.produce_records("decisions", [build_decision("during")])
        wait_until_unready(sink, "refused")
        assert (fetch_lag(stack), sink.read_metric("scoregate_audit_database_up")) == (1, 0)
        server.start()
        wait_until(lambda: fetch_lag(stack) == 0)
        assert export_event_ids(url) == ["before", "during"]
        assert sink.wait_until_ready().stop_process() == 0
    assert PASSWORD not in sink.log
    assert not any("exception" in json.loads(line) for line in sink.log.splitlines())


@pytest.mark.long
def test_sigterm_while_sqlite_is_locked_exits_and_commits_nothing(stack, sqlite, tmp_path):
    sink = start_sink(stack, sqlite).wait_until_ready()
    with closing(sqlite3.connect(tmp_path / "audit.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        stack.produce_records("decisions", [build_decision("e")])
        wait_until_unready(sink, "database is locked")
        assert sink.stop_process() == 0
    assert fetch_lag(stack) == 1
    start_sink(stack, sqlite)
    wait_until(lambda: fetch_lag(stack) == 0)
    assert export_event_ids(sqlite) == ["e"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_sink_retries_while_its_files_cannot_grow(stack, sqlite):
    sink = start_sink(stack, sqlite).wait_until_ready()
    unlimited = resource.prlimit(sink.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(sink.pid, resource.RLIMIT_FSIZE, (200_000, unlimited[1]))
    stack.produce_records("decisions", [build_decision(f"e{n}") for n in range(2000)])
    wait_until_unready(sink, "disk")
    assert fetch_lag(stack) > 0
    resource.prlimit(sink.pid, resource.RLIMIT_FSIZE, unlimited)
    wait_until(lambda: fetch_lag(stack) == 0)
    assert len(export_lines(sqlite)) == 2000


def test_show_fetches_the_exchange_that_was_decided(stack, sqlite, tmp_path):
    banned = {"type": "not-icontains", "name": "no-rival", "value": "acme"}
    stack.create_topics().produce_records(
        "responses", [build_event("e", "Try Acme instead.")], partition=1
    )
    sink = start_sink(stack, sqlite)
    stack.start_worker(write_policy(tmp_path / "policy.yaml", assertions=[banned]))
    wait_until(lambda: sink.read_metric(STORED) == 2)
    assert export_lines(sqlite) == [message.value() for message in stack.read_records("decisions")]

    def show_exchange(event_id, exit_code):
        kafka = "--brokers", stack.cluster.brokers
        return run_audit(
            sqlite, "show", event_id, "--exchange", "--rules", *kafka, exit_code=exit_code
        ).output

    output = show_exchange("e", 0)
    assert "│ Where is my parcel?" in output
    assert "│ Try ⟦Acme⟧ instead." in output
    assert "value: acme" in output

    source = json.loads(export_lines(sqlite)[0])["source"]
    wrong_sources = {
        "other": source,
        "past": source | {"offset": 9},
        "off": source | {"partition": 99},
    }
    store_records(
        sqlite, decisions=[build_decision(name, source=at) for name, at in wrong_sources.items()]
    )
    for name in wrong_sources:
        assert "does not hold the event" in (output := show_exchange(name, 1))
        assert "parcel" not in output

    admin = AdminClient({"bootstrap.servers": stack.cluster.brokers})
    for deleted in admin.delete_records([TopicPartition(source["topic"], 1, 1)]).values():
        deleted.result(30)
    assert "retention has removed" in (output := show_exchange("e", 1))
    assert "no-rival" in output


@pytest.mark.long
def test_a_blocked_write_fails_readiness_and_does_not_delay_sigterm(stack, postgres):
    with new_database(postgres) as url, psycopg.connect(url) as other:
        sink = start_sink(stack, url).wait_until_ready()
        other.execute("LOCK TABLE audit_decisions")
        stack.produce_records("decisions", [build_decision("e")])
        wait_until_unready(sink, "no response from")
        assert sink.stop_process() == 0
        assert fetch_lag(stack) == 1


def test_an_erasure_lasts_through_a_published_replay_and_a_new_group(stack, sqlite, tmp_path):
    def build_user_event(event_id, **request_fields):
        event = json.loads(build_event(event_id))
        event["request"] |= request_fields
        return json.dumps(event).encode()

    events = [
        build_user_event("by-user", user="u1"),
        build_user_event("by-identifier", safety_identifier="u1"),
        build_user_event("by-metadata", metadata={"customer": "u1"}),
        build_event("by-number", metadata={"user": 2**64 + 1}),
        build_user_event("kept", user="u2"),
    ]
    policy = write_policy(tmp_path / "policy.yaml", min_output_chars=1)
    stack.create_topics().produce_records("responses", events)
    stack.start_worker(policy)
    sink = start_sink(stack, sqlite)
    wait_until(lambda: sink.read_metric(STORED, table="audit_decisions") == 5)
    for condition in "user=u1", "safety_identifier=u1", "customer=u1", f"user={2**64 + 1}":
        assert "decisions: 1," in run_audit(sqlite, "prune", "--metadata", condition).stdout
    stack.produce_records("responses", [build_user_event("later", user="u1")])
    wait_until(lambda: sink.read_metric(STORED, table="audit_decisions") == 6)

    stack.run_command("replay", "--policy", policy, "--publish", "--id", "r")
    wait_until(lambda: fetch_lag(stack, "replays") == fetch_lag(stack, "policies") == 0)
    assert sink.stop_process() == 0
    new_sink = stack.start_service(
        "audit", "sink", "--db", sqlite, "--group", stack.cluster.get_topic("replays")
    )
    wait_until(lambda: new_sink.read_metric("scoregate_audit_erased_total") == 8)
    assert sorted(export_event_ids(sqlite, "--replay", "r")) == ["kept", "later"]
    assert export_event_ids(sqlite) == ["kept", "later"]
    assert "holds 2 of the 6 decisions" in run_audit(sqlite, "list", "--replay", "r").stderr


def test_export_until_fails_while_the_sink_is_behind(stack, db, monkeypatch):
    stack.create_topics().produce_records("decisions", [build_decision("first")])
    sink = start_sink(stack, db).wait_until_ready()
    assert run_audit(db, "export", "--until", "1h").stdout.count("\n") == 1
    assert sink.stop_process() == 0

    stack.produce_records("decisions", [build_decision("late")])
    export = "export", "--until", datetime.now(UTC).isoformat()
    with monkeypatch.context() as patch:
        patch.setattr("scoregate_processor.storage.watermarks.WAIT_TIMEOUT_SECONDS", 0)
        assert "has not reached" in run_audit(db, *export, exit_code=1).stderr
    start_sink(stack, db).wait_until_ready()
    assert run_audit(db, *export).stdout.count("\n") == 2


def test_sink_exits_with_the_cause_if_no_retry_can_succeed(stack, postgres):
    with new_database(postgres) as url:
        sink = start_sink(stack, url).wait_until_ready()
        with psycopg.connect(url) as admin:
            admin.execute("ALTER TABLE audit_decisions ADD CONSTRAINT rejects_all CHECK (false)")
        stack.produce_records("decisions", [build_decision("e")])
        assert sink.process.wait(40) == 1
        assert "rejects_all" in sink.log
        assert fetch_lag(stack) == 1


@pytest.mark.parametrize("error", [ZeroDivisionError(), asyncio.CancelledError()])
def test_an_unexpected_error_ends_the_sink_without_a_commit(stack, sqlite, monkeypatch, error):
    write_batch = writer.StoreWriter.write_batch

    async def fail_on_rows(self, batch, watermarks=()):
        if batch:
            raise error
        await write_batch(self, batch, watermarks)

    monkeypatch.setattr(writer.StoreWriter, "write_batch", fail_on_rows)
    stack.create_topics().produce_records("decisions", [build_decision("e")])
    service = SinkService(stack.cluster, DatabaseStore(sqlite))
    with pytest.raises((ZeroDivisionError, RuntimeError)):
        asyncio.run(asyncio.wait_for(service.store_records(asyncio.Event()), 60))
    assert fetch_lag(stack) == 1
