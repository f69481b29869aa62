"""Adds erasures, watermarks and replay statuses, and indexes decisions by failed assertion."""

import logging

from alembic import op
from sqlalchemy import BigInteger, Column, Connection, Integer, Text, text
from sqlalchemy.exc import NotSupportedError

from scoregate_processor.storage.terms import (
    encode_term,
    join_codes,
    list_failed_assertions,
    split_codes,
)
from scoregate_schemas.codec import decode_json

revision = "2"
down_revision = "1"

_KEY = Text().with_variant(Text(collation="C"), "postgresql")
_SELECT_PAGE = text(
    "SELECT seq, terms, body FROM audit_decisions "
    "WHERE seq > :seq AND terms IS NOT NULL AND body LIKE :pattern ORDER BY seq LIMIT 1000"
)
_UPDATE_TERMS = text("UPDATE audit_decisions SET terms = :terms WHERE seq = :seq")

log = logging.getLogger("scoregate_processor.audit")


def upgrade() -> None:
    connection = op.get_bind()
    is_postgres = connection.dialect.name == "postgresql"
    if is_postgres:
        # A version 1 sink reads this table in every transaction. The lock waits for its current
        # batch, so that no row with version 1 terms is committed after the reindexing.
        op.execute("LOCK TABLE audit_version")
    _create_tables()
    _index_failed_assertions(connection)
    if is_postgres:
        for table_name in ("audit_decisions", "audit_receipts"):
            for column_name in ("body", "event_id"):
                _disable_statistics(connection, table_name, column_name)


def _create_tables() -> None:
    op.create_table(
        "audit_replay_statuses",
        Column("status_id", _KEY, primary_key=True),
        Column("replay_id", _KEY, nullable=False),
        Column("at_us", BigInteger, nullable=False),
        Column("decision_count", BigInteger),
    )
    op.create_table(
        "audit_watermarks",
        Column("topic", _KEY, primary_key=True),
        Column("kind", Text, nullable=False),
        Column("stored_until_us", BigInteger, nullable=False),
    )
    op.create_table(
        "audit_prunes",
        Column("seq", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        Column("started_at_us", BigInteger, nullable=False),
        Column("finished_at_us", BigInteger),
        Column("before_us", BigInteger),
        Column("metadata_keys", Text, nullable=False),
        Column("decision_count", BigInteger, nullable=False),
        Column("replay_count", BigInteger, nullable=False),
        Column("receipt_count", BigInteger, nullable=False),
    )
    op.create_table(
        "audit_tombstones",
        Column("term_code", _KEY, primary_key=True),
        Column("salt", _KEY, primary_key=True),
        Column("cutoff_us", BigInteger, nullable=False),
        Column("conditions", Text, nullable=False),
    )
    op.create_table(
        "audit_erased_ids", Column("id_hash", BigInteger, primary_key=True, autoincrement=False)
    )


def _index_failed_assertions(connection: Connection) -> None:
    """Only the rows that mention a failed status are parsed, and only those that change written."""
    parameters = {"seq": 0, "pattern": '%"failed"%'}
    while rows := connection.execute(_SELECT_PAGE, parameters).all():
        updates = []
        for seq, terms, body in rows:
            codes = split_codes(terms)
            names = list_failed_assertions(decode_json(body.encode()).get("details", {}))
            if missing_codes := {encode_term(("reason", name)) for name in names} - {*codes}:
                updates.append({"seq": seq, "terms": join_codes(codes + sorted(missing_codes))})
        if updates:
            connection.execute(_UPDATE_TERMS, updates)
        parameters["seq"] = rows[-1].seq


def _disable_statistics(connection: Connection, table_name: str, column_name: str) -> None:
    """ANALYZE copies sample values into `pg_statistic`, where they outlive an erasure."""
    alter_column = f"ALTER TABLE {table_name} ALTER COLUMN {column_name}"
    op.execute(f"{alter_column} SET STATISTICS 0")
    try:
        with connection.begin_nested():
            # Setting the same type rewrites no row, but drops the statistics collected so far.
            op.execute(f"{alter_column} TYPE text")
    except NotSupportedError:
        log.warning(
            "a view depends on the column, so its existing statistics remain; as a superuser, "
            "delete its row from pg_statistic",
            extra={"table": table_name, "column": column_name},
        )
