"""The `AuditReader` of the audit database."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Select, func, literal, select

from scoregate_processor.audit import replay_status
from scoregate_processor.audit.bulk import select_by_values
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.label_store import StoredLabel, fetch_labels
from scoregate_processor.audit.reader import ID_FIELDS, FoundDecision, IdField
from scoregate_processor.audit.rows import encode_key
from scoregate_processor.audit.schema_version import has_current_schema
from scoregate_processor.audit.search import DecisionFilter, StoredDecision, find_decisions
from scoregate_processor.audit.tables import decisions, policies, receipts
from scoregate_processor.audit.watermarks import wait_for_watermarks
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.storage.records import hash_id, parse_stored_decision
from scoregate_schemas import Decision

PREFIX_SCAN_ROW_COUNT = 1_000_000  # no index orders the ids, so a mistyped one costs a scan

_COLUMNS_BY_FIELD = {
    "event_id": (decisions.c.event_hash, hash_id),
    "response_id": (decisions.c.response_hash, hash_id),
    "decision_id": (decisions.c.decision_id, encode_key),
}


class DatabaseReader:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.name = database.name

    def find_decisions(
        self, decision_filter: DecisionFilter, **scan_options: Any
    ) -> Iterator[StoredDecision]:
        return find_decisions(self.database, decision_filter, **scan_options)

    def wait_for_watermarks(self, kinds: Sequence[str], until: datetime) -> None:
        wait_for_watermarks(self.database, kinds, until)

    def describe_incomplete_replay(self, replay_id: str | None) -> str | None:
        return replay_status.describe_incomplete_replay(self.database, replay_id)

    def is_replay_unfinished(self, replay_id: str) -> bool:
        return replay_status.is_replay_unfinished(self.database, replay_id)

    def list_id_fields(self) -> Sequence[IdField]:
        with self.database.open_connection() as connection:
            is_current = has_current_schema(connection)
        return [field for field in ID_FIELDS if is_current or field != "response_id"]

    def fetch_decisions(self, field: IdField, identifiers: Collection[str]) -> list[FoundDecision]:
        column, encode_id = _COLUMNS_BY_FIELD[field]
        keys = [*map(encode_id, identifiers)]
        with self.database.open_connection() as connection:
            rows = sorted(
                select_by_values(connection, column, keys, decisions.c.seq, decisions.c.body)
            )
        candidates = (FoundDecision(seq, parse_stored_decision(body)) for seq, body in rows)
        # Hashes can collide.
        return [found for found in candidates if getattr(found.decision, field) in identifiers]

    def find_event_ids(self, prefix: str, limit: int) -> list[str]:
        """Only the newest `PREFIX_SCAN_ROW_COUNT` decisions are searched."""
        # Not LIKE, which ignores letter case in SQLite.
        prefixes = [func.substr(decisions.c[f], 1, len(prefix)) for f in self.list_id_fields()]
        with self.database.open_connection() as connection:
            last_seq = connection.scalar(select(func.max(decisions.c.seq))) or 0
            query = select(decisions.c.event_id).where(
                decisions.c.seq > last_seq - PREFIX_SCAN_ROW_COUNT, literal(prefix).in_(prefixes)
            )
            return list(connection.scalars(query.distinct().limit(limit)))

    def fetch_receipt_bodies(self, event_id: str) -> list[str]:
        query = select(receipts.c.body).where(receipts.c.event_hash == hash_id(event_id))
        return self._fetch_bodies(query.order_by(receipts.c.at_us))

    def fetch_policy_bodies(self, fingerprints: Collection[str]) -> list[str]:
        keys = [*map(encode_key, fingerprints)]
        return self._fetch_bodies(select(policies.c.body).where(policies.c.fingerprint.in_(keys)))

    def fetch_labels(self, event_id: str) -> dict[str, StoredLabel]:
        with self.database.open_connection() as connection:
            if not has_current_schema(connection):
                return {}
            keys_by_seq = dict(connection.execute(build_event_query(event_id)).all())
            labels_by_seq = fetch_labels(connection, keys_by_seq)
        return {keys_by_seq[seq]: label for seq, label in labels_by_seq.items()}

    def load_event(self, decision: Decision, cluster: Cluster) -> bytes:
        # The Kafka client is slow to import, and few commands need it.
        from scoregate_processor.audit.event_fetcher import load_event
        from scoregate_processor.runtime.loop import run_coroutine

        return run_coroutine(load_event(self.database, cluster, decision))

    def _fetch_bodies(self, query: Select[Any]) -> list[str]:
        with self.database.open_connection() as connection:
            return list(connection.scalars(query))


def build_event_query(event_id: str) -> Select[Any, Any]:
    columns = decisions.c
    return select(columns.seq, columns.decision_id).where(columns.event_hash == hash_id(event_id))
