"""The current schema. A change here needs a migration and a new `SCHEMA_VERSION`."""

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

SCHEMA_VERSION = "3"
VERSION_TABLE = "audit_version"

# The `replay_id` of a live decision: PostgreSQL cannot read an index in order past a NULL.
LIVE_REPLAY_KEY = ""

# PostgreSQL's default collation is slow, and its order can change with the version of libc.
_KEY = Text().with_variant(Text(collation="C"), "postgresql")
_SEQUENCE = BigInteger().with_variant(Integer(), "sqlite")
_HAS_RESPONSE_ID = text("response_hash IS NOT NULL")

schema = MetaData()

decisions = Table(
    "audit_decisions",
    schema,
    Column("seq", _SEQUENCE, primary_key=True),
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
    Column("response_hash", BigInteger),
    Column("response_id", Text),
    Index("audit_decisions_by_id", "decision_id", unique=True),
    Index("audit_decisions_by_event", "event_hash"),
    Index(
        "audit_decisions_by_response",
        "response_hash",
        sqlite_where=_HAS_RESPONSE_ID,
        postgresql_where=_HAS_RESPONSE_ID,
    ),
    # This index serves all filters. One index per filter would halve the sink's throughput.
    Index("audit_decisions_by_time", "replay_id", "decided_at_us", "seq", "terms"),
    sqlite_autoincrement=True,  # `prune` deletes by a `seq` that it read earlier
)

receipts = Table(
    "audit_receipts",
    schema,
    Column("receipt_id", _KEY, primary_key=True),
    Column("event_hash", BigInteger, nullable=False),
    Column("event_id", Text, nullable=False),
    Column("at_us", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
    Index("audit_receipts_by_event", "event_hash"),
)

labels = Table(
    "audit_labels",
    schema,
    Column("decision_seq", _SEQUENCE, primary_key=True, autoincrement=False),
    Column("label", Text, nullable=False),
    Column("origin", Text, nullable=False),  # see `label_store.Origin`
    Column("labelled_at_us", BigInteger, nullable=False),
    Index("audit_labels_by_origin", "origin"),
)

# Apart from the labels, so that a query for those reads no large rows.
exchanges = Table(
    "audit_exchanges",
    schema,
    Column("decision_seq", _SEQUENCE, primary_key=True, autoincrement=False),
    Column("event", LargeBinary, nullable=False),  # the Kafka record's value
)

policies = Table(
    "audit_policies",
    schema,
    Column("fingerprint", _KEY, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("body", Text, nullable=False),
)

replay_statuses = Table(
    "audit_replay_statuses",
    schema,
    Column("status_id", _KEY, primary_key=True),
    Column("replay_id", _KEY, nullable=False),
    Column("at_us", BigInteger, nullable=False),
    Column("decision_count", BigInteger),  # NULL until the replay has published all decisions
)

watermarks = Table(
    "audit_watermarks",
    schema,
    Column("topic", _KEY, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("stored_until_us", BigInteger, nullable=False),
)

prunes = Table(
    "audit_prunes",
    schema,
    Column("seq", _SEQUENCE, primary_key=True),
    Column("started_at_us", BigInteger, nullable=False),
    Column("finished_at_us", BigInteger),
    Column("before_us", BigInteger),
    Column("metadata_keys", Text, nullable=False),  # a JSON array
    Column("decision_count", BigInteger, nullable=False),
    Column("replay_count", BigInteger, nullable=False),
    Column("receipt_count", BigInteger, nullable=False),
    Column("label_count", BigInteger, nullable=False, server_default="0"),
)

tombstones = Table(
    "audit_tombstones",
    schema,
    Column("term_code", _KEY, primary_key=True),
    Column("salt", _KEY, primary_key=True),
    Column("cutoff_us", BigInteger, nullable=False),
    Column("conditions", Text, nullable=False),  # JSON; see `Tombstone`
)

# The hashes of the event ids and decision ids that an erasure has removed.
erased_ids = Table(
    "audit_erased_ids",
    schema,
    Column("id_hash", BigInteger, primary_key=True, autoincrement=False),
)
