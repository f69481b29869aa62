import json
import sqlite3
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from scoregate_processor.audit import tables
from scoregate_processor.audit.schema_version import MIGRATIONS_DIRECTORY, open_database
from scoregate_processor.audit.search import DecisionFilter, find_decisions
from scoregate_processor.storage.records import hash_id
from scoregate_processor.storage.terms import NEAR_MISS
from tests.support.audit import (
    build_decision,
    export_event_ids,
    export_lines,
    run_audit,
    store_records,
)
from tests.support.postgres import new_database

TRIAL_DETAILS = {"assertions": [{"name": "trial", "status": "failed", "mode": "audit"}]}


def load_version_1_dump(url):
    """The dumps are never edited, because they also pin the hashes and codes in the rows."""
    if url.startswith("sqlite"):
        execute_script(url, (Path(__file__).parent / "v1-sqlite.sql").read_text("utf-8"))
    else:
        execute_script(url, (Path(__file__).parent / "v1-postgres.sql").read_text("utf-8"))


def execute_script(url, script):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(script)


def build_version_1_insert(event_ids):
    """Insert allowed decisions with a failed assertion, for which version 1 stored no code."""
    terms = "ff001ad489ce1d6c4a309c7cfae3453cd40db0cb"
    values = [
        f"('{name}', 0, '{name}', '', 0, 'allow', 'ok', 'f1', '{terms}', "
        f"'{build_decision(name, details=TRIAL_DETAILS).decode()}')"
        for name in event_ids
    ]
    columns = "decision_id, event_hash, event_id, replay_id, decided_at_us, outcome, reason_code"
    return (
        f"INSERT INTO audit_decisions ({columns}, policy_fingerprint, terms, body) "
        f"VALUES {', '.join(values)};"
    )


@pytest.mark.parametrize("has_version_1", [False, True])
def test_the_migrations_create_the_schema_that_the_code_uses(db, has_version_1):
    if has_version_1:
        load_version_1_dump(db)
    assert "has schema version 3" in run_audit(db, "migrate").stdout
    with open_database(db) as database, database.open_connection() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "audit_version"})
        assert compare_metadata(context, tables.schema) == []
    assert ScriptDirectory(str(MIGRATIONS_DIRECTORY)).get_heads() == [tables.SCHEMA_VERSION]


def test_version_1_is_read_without_a_migration(db, tmp_path, monkeypatch):
    monkeypatch.setattr("scoregate_processor.storage.watermarks.WAIT_TIMEOUT_SECONDS", 0)
    load_version_1_dump(db)
    commands = [
        ["list", "--outcome", "block", "--reason", "bad", "--delivered", "nothing"],
        ["show", "old", "--rules"],
        ["export", "--format", "csv"],
        ["export", "--replay", "r\0"],
        ["report", "--output", tmp_path / "report.html"],
        ["prune", "--metadata", "user.id=7", "--dry-run"],
    ]
    outputs = [run_audit(db, *command).stdout for command in commands]
    assert all(outputs)
    assert "no sink of this release" in run_audit(db, "export", "--until", "1d", exit_code=1).stderr
    for command in (["prune", "--metadata", "user.id=7"], ["prunes"]):
        assert "scoregate audit migrate" in run_audit(db, *command, exit_code=2).stderr
    run_audit(db, "migrate")
    assert [run_audit(db, *command).stdout for command in commands] == outputs


def test_a_database_of_version_1_keeps_all_of_its_rows(db):
    load_version_1_dump(db)
    assert store_records(db, decisions=[build_decision("old", "block"), build_decision("new")]) == 1
    assert sorted(export_event_ids(db)) == ["new", "old"]
    filters = "--outcome block --reason bad --policy bot@1 --model m --metadata user.id=7"
    assert export_event_ids(db, *filters.split(), "--delivered", "nothing") == ["old"]
    assert export_event_ids(db, "--replay", "r\0") == ["old"]
    output = run_audit(db, "show", "old", "--rules").stdout
    assert "no answer (timeout)" in output
    assert "min_output_chars: 20" in output
    assert "unfinished" not in output


def test_rows_of_version_1_are_found_by_their_failed_assertions(db):
    event_ids = [f"e{number}" for number in range(1100)]
    load_version_1_dump(db)
    execute_script(db, build_version_1_insert(event_ids))
    expected = [build_decision(name, details=TRIAL_DETAILS) for name in event_ids]
    assert export_lines(db, "--reason", "trial", "--outcome", "allow") == expected
    assert export_lines(db, "--reason", "absent") == []
    run_audit(db, "migrate")
    assert export_lines(db, "--reason", "trial", "--outcome", "allow") == expected


def test_the_migration_waits_for_the_open_batch_of_a_version_1_sink(postgres):
    with new_database(postgres) as url, ThreadPoolExecutor(1) as pool:
        load_version_1_dump(url)
        with psycopg.connect(url) as old_sink:
            old_sink.execute("SELECT version_num FROM audit_version")
            migration = pool.submit(store_records, url)
            while not old_sink.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone():
                assert not migration.done()
            old_sink.execute(build_version_1_insert(["last"]))
        migration.result()
        assert export_event_ids(url, "--reason", "trial") == ["last"]


def test_postgres_keeps_no_statistics_of_bodies(postgres):
    def read_statistics():
        with psycopg.connect(url) as connection:
            query = "SELECT pg_stats::text FROM pg_stats WHERE tablename LIKE 'audit%'"
            return json.dumps(connection.execute(query).fetchall())

    with new_database(postgres) as url:
        load_version_1_dump(url)
        execute_script(url, build_version_1_insert(["a", "b"]) + "ANALYZE")
        assert "scorer_version" in read_statistics()
        run_audit(url, "migrate")
        assert "scorer_version" not in read_statistics()
        decisions = [build_decision(f"e{n}", metadata={"user": "canary"}) for n in range(9)]
        store_records(url, decisions=decisions)
        execute_script(url, "ANALYZE")
        assert "canary" not in read_statistics()


def test_a_view_of_the_bodies_does_not_stop_the_migration(postgres, caplog):
    with new_database(postgres) as url:
        load_version_1_dump(url)
        execute_script(url, "CREATE VIEW bodies AS SELECT body FROM audit_decisions")
        run_audit(url, "migrate")
        assert export_event_ids(url) == ["old"]
    assert "statistics remain" in caplog.text


def test_several_processes_migrate_at_once(db):
    if db.startswith("sqlite"):  # a sink retries if it loses the race to change the journal mode
        execute_script(db, "PRAGMA journal_mode = WAL")
    with ProcessPoolExecutor(3, get_context("fork")) as pool:
        futures = [pool.submit(store_records, db, decisions=[build_decision(n)]) for n in "abc"]
        assert [future.result() for future in futures] == [1, 1, 1]


def test_rows_of_version_1_are_found_by_response_id_and_as_near_misses(db):
    load_version_1_dump(db)
    execute_script(db, build_version_1_insert(["near"]))
    for event_id, response_id in (("new", "chatcmpl-1"), ("foreign", 7)):
        insert = build_version_1_insert([event_id]).replace(", 0, ", f", {hash_id(event_id)}, ", 1)
        field = f'"response_id": {json.dumps(response_id)}, '
        execute_script(db, insert.replace('"outcome"', field + '"outcome"'))
    assert "scoregate audit migrate" in run_audit(db, "label", "old", "bad", exit_code=2).stderr
    run_audit(db, "migrate")
    assert run_audit(db, "show", "chatcmpl-1").stdout.startswith("Event new")
    assert run_audit(db, "label", "old", "bad").stdout == "Stored 1 label: 0 good, 1 bad.\n"
    with open_database(db) as database:
        rows = find_decisions(database, DecisionFilter(terms=frozenset([NEAR_MISS])))
        assert [json.loads(row.body)["event_id"] for row in rows] == ["near", "new"]
