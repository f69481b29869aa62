"""Decisions, receipts and policies."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision = "1"
down_revision = None

_KEY = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "audit_decisions",
        Column("seq", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        Column("decision_id", _KEY, nullable=False),
        Column("event_hash", BigInteger, nullable=False),
        Column("event_id", Text, nullable=False),
        Column("replay_id", _KEY, nullable=False),
        Column("decided_at_us", BigInteger, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("reason_code", Text, nullable=False),
        Column("policy_fingerprint", _KEY, nullable=False),
        Column("model", Text),
        Column("terms", _KEY),
        Column("body", Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("audit_decisions_by_id", "audit_decisions", ["decision_id"], unique=True)
    op.create_index("audit_decisions_by_event", "audit_decisions", ["event_hash"])
    op.create_index(
        "audit_decisions_by_time", "audit_decisions", ["replay_id", "decided_at_us", "seq", "terms"]
    )
    op.create_table(
        "audit_receipts",
        Column("receipt_id", _KEY, primary_key=True),
        Column("event_hash", BigInteger, nullable=False),
        Column("event_id", Text, nullable=False),
        Column("at_us", BigInteger, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_index("audit_receipts_by_event", "audit_receipts", ["event_hash"])
    op.create_table(
        "audit_policies",
        Column("fingerprint", _KEY, primary_key=True),
        Column("name", Text, nullable=False),
        Column("version", Text, nullable=False),
        Column("body", Text, nullable=False),
    )
    if op.get_context().dialect.name == "postgresql":
        # By default a row over 2 KB is compressed, which costs more than all else in storing it.
        op.execute("ALTER TABLE audit_decisions SET (toast_tuple_target = 8160)")
