"""Adds labels and their exchanges, and indexes decisions by response id and as near misses."""

from alembic import op
from sqlalchemy import BigInteger, Column, Connection, Integer, LargeBinary, Text, text

from scoregate_processor.audit.rows import encode_response_id
from scoregate_processor.storage.records import parse_stored_decision
from scoregate_processor.storage.terms import (
    NEAR_MISS,
    encode_term,
    join_codes,
    list_terms,
    split_codes,
)
from scoregate_schemas.errors import InputError

revision = "3"
down_revision = "2"

# Parsing every row would take hours in a large database, and a reviewer needs only recent ones.
_NEAR_MISS_ROW_COUNT = 100_000

_SEQUENCE = BigInteger().with_variant(Integer(), "sqlite")
_HAS_RESPONSE_ID = text("response_hash IS NOT NULL")
_SELECT_PAGE = text(
    "SELECT seq, terms, body FROM audit_decisions "
    "WHERE seq > :seq AND (seq > :recent_seq OR body LIKE :pattern) ORDER BY seq LIMIT 1000"
)
_UPDATE_ROW = text(
    "UPDATE audit_decisions SET terms = :terms, response_hash = :response_hash, "
    "response_id = :response_id WHERE seq = :seq"
)


def upgrade() -> None:
    connection = op.get_bind()
    is_postgres = connection.dialect.name == "postgresql"
    if is_postgres:
        op.execute("LOCK TABLE audit_version")  # waits for an older sink's batch
    _create_tables()
    op.add_column(
        "audit_prunes", Column("label_count", BigInteger, nullable=False, server_default="0")
    )
    op.add_column("audit_decisions", Column("response_hash", BigInteger))
    op.add_column("audit_decisions", Column("response_id", Text))
    _index_decisions(connection)
    op.create_index(
        "audit_decisions_by_response",
        "audit_decisions",
        ["response_hash"],
        sqlite_where=_HAS_RESPONSE_ID,
        postgresql_where=_HAS_RESPONSE_ID,
    )
    if is_postgres:  # ANALYZE copies sample values, which would outlive an erasure
        op.execute("ALTER TABLE audit_decisions ALTER COLUMN response_id SET STATISTICS 0")
        op.execute("ALTER TABLE audit_exchanges ALTER COLUMN event SET STATISTICS 0")


def _create_tables() -> None:
    op.create_table(
        "audit_labels",
        Column("decision_seq", _SEQUENCE, primary_key=True, autoincrement=False),
        Column("label", Text, nullable=False),
        Column("origin", Text, nullable=False),
        Column("labelled_at_us", BigInteger, nullable=False),
    )
    op.create_index("audit_labels_by_origin", "audit_labels", ["origin"])
    op.create_table(
        "audit_exchanges",
        Column("decision_seq", _SEQUENCE, primary_key=True, autoincrement=False),
        Column("event", LargeBinary, nullable=False),
    )


def _index_decisions(connection: Connection) -> None:
    """An older sink may have stored a newer worker's decisions, which have a `response_id`."""
    last_seq = connection.scalar(text("SELECT max(seq) FROM audit_decisions")) or 0
    parameters = {"seq": 0, "recent_seq": last_seq - _NEAR_MISS_ROW_COUNT}
    while rows := connection.execute(
        _SELECT_PAGE, parameters | {"pattern": '%"response_id"%'}
    ).all():
        updates = []
        for seq, stored_terms, body in rows:
            try:
                decision, terms = parse_stored_decision(body), stored_terms
            except InputError:  # an older sink ignored the fields that it did not know
                continue
            if terms and NEAR_MISS in list_terms(decision):
                terms = join_codes([*split_codes(terms), encode_term(NEAR_MISS)])
            response_hash, response_id = encode_response_id(decision.response_id)
            if response_id or terms != stored_terms:
                response_columns = {"response_hash": response_hash, "response_id": response_id}
                updates.append({"seq": seq, "terms": terms, **response_columns})
        if updates:
            connection.execute(_UPDATE_ROW, updates)
        parameters["seq"] = rows[-1].seq
