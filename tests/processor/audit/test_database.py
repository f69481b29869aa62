import sys

import pytest
from sqlalchemy import inspect, text

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.schema_version import open_database
from scoregate_processor.audit.store import store_batch
from scoregate_processor.local.ports import iterate_free_ports
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_schemas.errors import InputError
from tests.support.audit import (
    build_batch,
    build_decision,
    export_event_ids,
    run_audit,
    store_records,
)
from tests.support.postgres import new_database

READ_COMMANDS = [
    ["list"],
    ["show", "e"],
    ["export"],
    ["report"],
    ["prune", "--before", "1d"],
    ["prunes"],
]


def test_a_newer_schema_is_refused_by_sink_and_readers(db):
    store_records(db)
    with open_database(db) as database, database.begin_transaction() as connection:
        connection.execute(text("UPDATE audit_version SET version_num = '99'"))
    for command in [*READ_COMMANDS, ["sink"], ["migrate"]]:
        assert "schema version 99" in run_audit(db, *command, exit_code=2).stderr


@pytest.mark.parametrize("command", READ_COMMANDS)
def test_reading_creates_no_database(tmp_path, sqlite, command):
    assert "there is no audit database at" in run_audit(sqlite, *command, exit_code=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_reading_adds_no_tables_to_another_database(db):
    database = Database(db)
    with database.begin_transaction() as connection:
        connection.execute(text("CREATE TABLE unrelated (n INTEGER)"))
    assert "has no audit tables" in run_audit(db, "list", exit_code=2).stderr
    with database.open_connection() as connection:
        assert inspect(connection).get_table_names() == ["unrelated"]
    database.close()


def test_a_file_that_is_no_database_is_rejected_and_unchanged(tmp_path, sqlite):
    (tmp_path / "audit.db").write_text("notes\n" * 100)
    for command in "list", "sink":
        assert "not a database" in run_audit(sqlite, command, exit_code=2).stderr
    assert (tmp_path / "audit.db").read_text() == "notes\n" * 100


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("audit.db", "must be sqlite:///FILE"),
        ("sqlite://audit.db", "must be sqlite:///FILE"),
        ("mysql://me:secret@127.0.0.1/db", "must be sqlite:///FILE"),
        ("postgresql://me:secret", "must be sqlite:///FILE"),
        ("postgresql://me:p@secret@127.0.0.1/db", "%40"),
        ("sqlite:///:memory:", "not durable"),
        ("sqlite:///no/such/directory/audit.db", "does not exist"),
        ("postgresql://me:secret,more/db", "must be sqlite:///FILE"),
        ("postgresql://me:secret@127.0.0.1:x,127.0.0.1/db", "must be sqlite:///FILE"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, message):
    with pytest.raises(InputError, match=message) as error:
        Database(url)
    assert "secret" not in str(error.value)


def test_an_unreachable_server_is_named_without_its_password():
    port = next(iterate_free_ports())
    output = run_audit(
        f"postgres://me:secret@127.0.0.1:{port}/db?password=secret", "list", exit_code=1
    ).stderr
    assert f"127.0.0.1:{port}" in output
    assert "refused" in output
    assert "secret" not in output


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match="postgres extra"):
        Database("postgresql://127.0.0.1/db")


def test_an_encoding_that_cannot_hold_all_text_is_refused(postgres):
    options = "ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
    with (
        new_database(postgres, options) as url,
        pytest.raises(InputError, match="UTF8, not LATIN1"),
    ):
        store_records(url)


def test_nothing_is_written_to_a_file_that_was_deleted(tmp_path, sqlite):
    database, batch = Database(sqlite), build_batch(decisions=[build_decision("e")])
    store_batch(database, {})
    (tmp_path / "audit.db").unlink()
    with pytest.raises(TransientStoreError, match="removed or replaced"):
        store_batch(database, batch)
    store_batch(database, batch)
    assert export_event_ids(sqlite) == ["e"]
    database.close()
