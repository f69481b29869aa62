import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url, text

from scoregate_processor.audit import postgres as postgres_module
from scoregate_processor.audit.bulk import insert_new_rows
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.store import store_batch
from scoregate_processor.audit.tables import decisions
from scoregate_processor.local.ports import iterate_free_ports
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_processor.storage.watermarks import Watermark
from scoregate_schemas.errors import ScoregateError
from tests.support.audit import (
    build_batch,
    build_decision,
    build_receipt,
    export_event_ids,
    run_audit,
    store_label,
    store_records,
)
from tests.support.events import build_event
from tests.support.postgres import new_database


@pytest.fixture
def url(postgres):
    with new_database(postgres) as database_url:
        store_records(database_url)
        yield database_url


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(postgres_module, "IDLE_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(postgres_module, "LOCK_TIMEOUT_SECONDS", 3)


@contextmanager
def create_role(url, statement):
    """Yield the URL of a role that has all table privileges, until `statement` changes that."""
    role = f"role_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'password'")
        try:
            admin.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
            admin.execute(f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {role}")
            admin.execute(statement.format(role=role, database=make_url(url).database))
            yield make_url(url).set(username=role, password="password").render_as_string(False)
        finally:
            admin.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


@pytest.mark.parametrize(("default", "expected"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_write_commits_synchronously_whatever_the_default(url, default, expected):
    with psycopg.connect(url) as admin:
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET synchronous_commit = {default}")
    with closing(Database(url)) as database, database.begin_transaction() as connection:
        assert connection.scalar(text("SHOW synchronous_commit")) == expected


def store_after_retries(url, decision):
    deadline = time.monotonic() + 30
    while True:
        try:
            return store_records(url, decisions=[decision])
        except TransientStoreError:
            assert time.monotonic() < deadline


@pytest.mark.parametrize("is_in_copy", [False, True])
def test_a_frozen_writer_does_not_block_the_next(url, short_timeouts, is_in_copy):
    def freeze_with_uncommitted_row():
        with closing(Database(url)) as database, database.begin_transaction() as frozen:
            (row,) = build_batch(decisions=[build_decision("e", "block")])[decisions]
            insert_new_rows(frozen, decisions, [row])
            if is_in_copy:
                frozen.connection.pgconn.exec_(b"COPY audit_receipts FROM STDIN")
            assert store_after_retries(url, build_decision("e")) == 1

    with pytest.raises(TransientStoreError):  # the frozen transaction cannot commit
        freeze_with_uncommitted_row()
    assert export_event_ids(url) == ["e"]


def test_a_lock_of_another_application_is_waited_for_and_not_terminated(url, short_timeouts):
    with psycopg.connect(url) as other:
        other.execute("LOCK TABLE audit_decisions")
        with pytest.raises(TransientStoreError, match="lock timeout"):
            store_records(url, decisions=[build_decision("e")])
        assert other.execute("SELECT 1").fetchone() == (1,)


def test_a_lock_timeout_is_transient_for_a_role_that_cannot_terminate_backends(url, short_timeouts):
    statement = "REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC"
    with create_role(url, statement) as role_url, psycopg.connect(url) as other:
        other.execute("LOCK TABLE audit_decisions")
        with pytest.raises(TransientStoreError, match="lock timeout"):
            store_records(role_url, decisions=[build_decision("e")])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("REVOKE INSERT ON audit_decisions FROM {role}", "permission denied for table"),
        ("REVOKE SELECT ON audit_tombstones FROM {role}", "permission denied for table"),
        ("REVOKE CONNECT ON DATABASE {database} FROM PUBLIC", "permission denied for database"),
        ("ALTER TABLE audit_decisions ENABLE ROW LEVEL SECURITY", "row-level security"),
        ("ALTER TABLE audit_tombstones ENABLE ROW LEVEL SECURITY", "row-level security"),
        ("ALTER TABLE audit_version ENABLE ROW LEVEL SECURITY", "row-level security"),
        ("ALTER TABLE audit_decisions DROP COLUMN model", "does not exist"),
    ],
)
def test_a_misconfiguration_is_not_reported_as_an_outage(url, statement, cause):
    with (
        create_role(url, statement) as role_url,
        pytest.raises(ScoregateError, match=cause) as error,
    ):
        store_records(role_url, decisions=[build_decision("e")])
    assert not isinstance(error.value, TransientStoreError)


def test_the_documented_grants_are_sufficient(url):
    page = (Path(__file__).parents[3] / "docs/audit.md").read_text()
    grants = re.search(r"```sql\n(GRANT.*?)```", page, re.DOTALL)[1]
    revoke = "DROP OWNED BY {role}"
    with ExitStack() as stack:
        urls = {
            name: stack.enter_context(create_role(url, revoke))
            for name in ("reader", "sink", "pruner", "labeller")
        }
        with psycopg.connect(url) as admin:
            admin.execute(re.sub("|".join(urls), lambda m: make_url(urls[m[0]]).username, grants))
        watermarks = [Watermark("t", "decisions", 2**62)]
        records = {
            "decisions": [build_decision("e", metadata={"user": "ann"})],
            "replays": [build_decision("e", replay_id="r")],
            "receipts": [build_receipt("e")],
        }
        assert store_records(urls["sink"], watermarks, **records) == 3
        assert run_audit(urls["reader"], "export", "--until", "1d").stdout.count("\n") == 1
        assert "Stored 1 label" in run_audit(urls["labeller"], "label", "e", "bad").stdout
        store_label(urls["labeller"], "e", "good", build_event("e"))
        assert "Replays" in run_audit(urls["reader"], "show", "e").stdout
        assert '"label":"good"' in run_audit(urls["reader"], "export", "--labelled").stdout
        run_audit(urls["pruner"], "prune", "--metadata", "user=ann", "--dry-run")
        run_audit(urls["pruner"], "prune", "--metadata", "user=ann")
        assert store_records(urls["sink"], watermarks, **records) == 0
        assert "user" in run_audit(urls["reader"], "prunes").stdout


def test_an_erasure_fails_if_row_level_security_could_hide_matches(url):
    store_records(url, decisions=[build_decision("e", metadata={"user": "ann"})])
    with create_role(url, "ALTER TABLE audit_decisions ENABLE ROW LEVEL SECURITY") as role_url:
        result = run_audit(role_url, "prune", "--metadata", "user=ann", exit_code=1)
    assert "row-level security" in result.stderr


def test_a_url_with_several_hosts_uses_the_one_that_is_available(url):
    parts = make_url(url)
    hosts = f"127.0.0.1:{next(iterate_free_ports())},{parts.host}:{parts.port or 5432}"
    multi_host_url = (
        f"postgresql://{parts.username}:{parts.password}@{hosts}/{parts.database}"
        "?target_session_attrs=read-write"
    )
    assert store_records(multi_host_url, decisions=[build_decision("e")]) == 1
    assert export_event_ids(multi_host_url) == ["e"]
    assert parts.password not in Database(multi_host_url).name


def test_an_erasure_waits_for_an_open_batch_and_deletes_its_rows(url, monkeypatch):
    def start_erasure_before_commit(connection, watermarks):
        erasures.append(pool.submit(run_audit, url, "prune", "--metadata", "user=ann"))
        while not connection.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted")):
            assert not erasures[0].done()

    erasures = []
    monkeypatch.setattr(
        "scoregate_processor.audit.store.store_watermarks", start_erasure_before_commit
    )
    with ThreadPoolExecutor(1) as pool, closing(Database(url)) as database:
        store_batch(
            database, build_batch(decisions=[build_decision("e", metadata={"user": "ann"})])
        )
        assert "Deleted decisions: 1," in erasures[0].result().stdout
