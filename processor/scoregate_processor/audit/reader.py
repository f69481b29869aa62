"""What the `audit` commands read from a store, which is the database or the archive."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from scoregate_processor.audit.label_store import StoredLabel
from scoregate_processor.audit.search import Cursor, DecisionFilter, StoredDecision
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_schemas import Decision

type IdField = Literal["event_id", "response_id", "decision_id"]

ID_FIELDS: tuple[IdField, ...] = ("event_id", "response_id", "decision_id")  # by precedence


class FoundDecision(NamedTuple):
    seq: int  # increases in the order of storage
    decision: Decision

    @property
    def cursor(self) -> Cursor:
        return Cursor(convert_to_microseconds(self.decision.decided_at), self.seq)


class AuditReader(Protocol):
    """A store has one decision per `decision_id`: the first. Methods raise `ScoregateError`."""

    name: str

    def find_decisions(
        self,
        decision_filter: DecisionFilter,
        *,
        is_newest_first: bool = False,
        page_row_count: int = ...,
        has_receipts: bool = True,
    ) -> Iterator[StoredDecision]:
        """Raise for an unusable `decision_filter` at the call, before a row is requested.

        `page_row_count` is only a hint. Without `has_receipts`, use only each row's `body`.
        """

    def wait_for_watermarks(self, kinds: Sequence[str], until: datetime) -> None:
        """Raise unless the topics of these `kinds` are soon stored up to `until`."""

    def describe_incomplete_replay(self, replay_id: str | None) -> str | None: ...

    def is_replay_unfinished(self, replay_id: str) -> bool: ...

    def list_id_fields(self) -> Sequence[IdField]:
        """List those of `ID_FIELDS` that can be searched."""

    def fetch_decisions(self, field: IdField, identifiers: Collection[str]) -> list[FoundDecision]:
        """Return the decisions whose `field` is in `identifiers`, in the order of storage."""

    def find_event_ids(self, prefix: str, limit: int) -> list[str]:
        """List the events of decisions that have an id that starts with `prefix`."""

    def fetch_receipt_bodies(self, event_id: str) -> list[str]:
        """Return the distinct ones, oldest first. They may include those of other events."""

    def fetch_policy_bodies(self, fingerprints: Collection[str]) -> list[str]: ...

    def fetch_labels(self, event_id: str) -> dict[str, StoredLabel]:
        """Return the labels by `decision_id`."""

    def load_event(self, decision: Decision, cluster: Cluster) -> bytes:
        """Return the event that hashes to `decision_id`, from the store or else from `cluster`."""
