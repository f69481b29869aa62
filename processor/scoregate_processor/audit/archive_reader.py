"""The `AuditReader` of the archive. Importing it needs the `archive` extra."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import batched, chain
from tempfile import SpooledTemporaryFile

from scoregate_processor.archive import lookup
from scoregate_processor.archive.decision_scan import DecisionScan
from scoregate_processor.archive.filters import list_term_conditions, list_time_conditions
from scoregate_processor.archive.snapshot import Snapshot, build_in_condition
from scoregate_processor.archive.store import Archive, MissingTableError
from scoregate_processor.archive.tables import DECISIONS, EVENTS
from scoregate_processor.archive.watermarks import wait_for_watermarks
from scoregate_processor.audit.history import RETRY_INFIX, remove_retry_suffix
from scoregate_processor.audit.label_store import StoredLabel
from scoregate_processor.audit.reader import ID_FIELDS, FoundDecision, IdField
from scoregate_processor.audit.search import DecisionFilter, StoredDecision
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.storage.records import parse_stored_decision
from scoregate_schemas import Decision
from scoregate_schemas.errors import InputError, ScoregateError

_NO_REPLAYS = "--replay and --changed need --db: the archive holds no replays"
_EVENTS_PER_QUERY = 5000
_MAX_BUFFERED_EVENT_BYTES = 64 * 2**20


class ArchiveReader:
    """A search by id reads only the decisions from `since` until `until`."""

    def __init__(
        self,
        archive: Archive,
        since: datetime | None = None,
        until: datetime | None = None,
        can_use_kafka: bool = False,
    ) -> None:
        self.name = archive.name
        self._snapshot = Snapshot(archive)
        self._time_conditions = list_time_conditions("decided_at", since, until)
        self._can_use_kafka = can_use_kafka
        self._fetch_attempts = cache(self._scan_attempts)

    def find_decisions(
        self,
        decision_filter: DecisionFilter,
        *,
        is_newest_first: bool = False,
        page_row_count: int = DecisionScan.first_row_count,
        has_receipts: bool = True,
    ) -> Iterator[StoredDecision]:
        if decision_filter.replay_id is not None:
            raise InputError(_NO_REPLAYS)
        self._snapshot.load_table(DECISIONS)
        scan = DecisionScan(
            self._snapshot,
            ["replay_id IS NULL", *list_term_conditions(decision_filter.terms)],
            decision_filter.since,
            decision_filter.until,
            is_newest_first,
            has_receipts or decision_filter.delivered is not None,
            page_row_count,
        )
        rows = (
            StoredDecision(time_us, seq, body, receipt_body)
            for seq, (time_us, body, receipt_body) in enumerate(scan.read_decisions())
        )
        if decision_filter.delivered is None:
            return rows
        return (row for row in rows if row.parse_entry().delivered == decision_filter.delivered)

    def wait_for_watermarks(self, kinds: Sequence[str], until: datetime) -> None:
        if "replays" in kinds:
            raise InputError(_NO_REPLAYS)
        wait_for_watermarks(self._snapshot.archive, kinds, until)

    def describe_incomplete_replay(self, replay_id: str | None) -> None:
        return None

    def is_replay_unfinished(self, replay_id: str) -> bool:
        return False

    def list_id_fields(self) -> Sequence[IdField]:
        return ID_FIELDS

    def fetch_decisions(self, field: IdField, identifiers: Collection[str]) -> list[FoundDecision]:
        rows: Iterable[lookup.PositionedBody]
        if field == "event_id":
            first_ids = set(map(remove_retry_suffix, identifiers))
            rows = chain.from_iterable(map(self._fetch_attempts, first_ids))
        else:
            rows = self._scan_decisions(build_in_condition(field, identifiers))
        decisions = (parse_stored_decision(row.body) for row in sorted(set(rows)))
        return [
            FoundDecision(seq, decision)
            for seq, decision in enumerate(decisions)
            if getattr(decision, field) in identifiers
        ]

    def find_event_ids(self, prefix: str, limit: int) -> list[str]:
        has_prefix = " OR ".join(lookup.build_prefix_condition(f, prefix) for f in ID_FIELDS)
        return lookup.find_event_ids(self._snapshot, [*self._time_conditions, has_prefix], limit)

    def fetch_receipt_bodies(self, event_id: str) -> list[str]:
        self._snapshot.load_table(DECISIONS)  # the error for a mistyped URL names this table
        return lookup.fetch_receipt_bodies(self._snapshot, event_id)

    def fetch_policy_bodies(self, fingerprints: Collection[str]) -> list[str]:
        return lookup.fetch_policy_bodies(self._snapshot, fingerprints)

    def fetch_labels(self, event_id: str) -> dict[str, StoredLabel]:
        return {}

    def load_event(self, decision: Decision, cluster: Cluster) -> bytes:
        try:
            for _, event in lookup.read_events(self._snapshot, [decision]):
                return event
            cause = (
                "the archive does not hold the event: it was pruned, the sink has not stored it "
                "yet, or the sink ran without --events at that time"
            )
        except MissingTableError:
            cause = "the archive holds no events, because its sink runs without --events"
        if not self._can_use_kafka:
            raise ScoregateError(f"{cause}. Give --brokers to read it from Kafka")
        # The Kafka client is slow to import, and few commands need it.
        from scoregate_processor.audit.event_fetcher import fetch_event
        from scoregate_processor.runtime.loop import run_coroutine

        try:
            return run_coroutine(fetch_event(cluster, decision))
        except ScoregateError as error:
            raise ScoregateError(f"{cause}; and {error}") from None

    def find_events(self, decision_filter: DecisionFilter) -> Iterator[bytes | None]:
        """Yield the event of each matching decision in order, or None if it is not archived."""
        rows = self.find_decisions(decision_filter, has_receipts=False)
        self._snapshot.load_table(EVENTS)
        decisions = (parse_stored_decision(row.body) for row in rows)
        for page in batched(decisions, _EVENTS_PER_QUERY, strict=False):
            # The events arrive in another order, and a page of them may not fit in memory.
            with SpooledTemporaryFile(_MAX_BUFFERED_EVENT_BYTES) as buffer:
                extents = {
                    decision_id: (buffer.tell(), buffer.write(event))
                    for decision_id, event in lookup.read_events(self._snapshot, page)
                }
                for decision in page:
                    if extent := extents.get(decision.decision_id):
                        buffer.seek(extent[0])
                    yield buffer.read(extent[1]) if extent else None

    def _scan_attempts(self, first_id: str) -> list[lookup.PositionedBody]:
        """One scan finds all attempts of a request, for which a history asks several times."""
        is_retry = lookup.build_prefix_condition("event_id", first_id + RETRY_INFIX)
        return self._scan_decisions(f"{build_in_condition('event_id', [first_id])} OR {is_retry}")

    def _scan_decisions(self, condition: str) -> list[lookup.PositionedBody]:
        return lookup.fetch_first_decisions(self._snapshot, [*self._time_conditions, condition])
