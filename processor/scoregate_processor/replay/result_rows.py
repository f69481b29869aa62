"""The rows that a `ResultStore` accepts and returns. Summaries and scores are encoded as JSON."""

from typing import Literal, NamedTuple

from scoregate_processor.replay.decision_summary import DecisionSummary
from scoregate_processor.replay.event_source import Position
from scoregate_processor.replay.thresholds import Scores
from scoregate_processor.storage.segments import Segment
from scoregate_schemas.codec import Body

# The event belongs to another tenant than the candidate's, or does not match the `EventFilter`.
type SkipReason = Literal["tenant", "filter"]


class ResultRow(NamedTuple):
    """The result of scoring one event. Its fields are the columns of the table `results`."""

    event_hash: bytes  # the event's live `decision_id`
    partition: int
    offset: int
    event_id: str | None = None
    old_summary: bytes | None = None  # set only with `--against`
    new_summary: bytes | None = None
    profile: str | None = None
    scores: bytes | None = None
    unscored_indices: bytes | None = None
    claim_details: bytes | None = None  # the new decision's `select_claim_details`
    error: str | None = None  # why the event is invalid
    tenant: str | None = None  # the event's `policy`
    skip_reason: SkipReason | None = None
    response_id: str | None = None  # the provider's
    segment: bytes | None = None  # a JSON array; set only with `--by`


class RecordedRow(NamedTuple):
    """A decision from the decisions topic, or from the archive."""

    event_hash: bytes
    event_id: str | None  # None unless events may be matched by id
    timestamp_ms: int
    summary: bytes | None
    partition: int = 0
    offset: int = 0


class SummaryPair(NamedTuple):
    old: bytes | None
    new: bytes | None


class IdentifiedEvent(NamedTuple):
    """What is needed to find an event's label, and to tell a copy from another event."""

    row_id: int
    event_id: str
    response_id: str | None
    old_summary: bytes | None
    new_summary: bytes | None
    scores: bytes


class ScoredEvent(NamedTuple):
    row_id: int
    failures: tuple[str, ...]
    profile: str | None
    scores: Scores
    fingerprint: str


class ChangedEvent(NamedTuple):
    row_id: int
    event_id: str
    decision_id: str
    position: Position
    old: DecisionSummary
    new: DecisionSummary
    scores: Scores
    claim_details: Body  # of the new decision
    segment: Segment

    @property
    def stop_reasons(self) -> tuple[str, ...]:
        """The failures that stop the answer now, or that stopped it if it is now allowed."""
        return (self.old if self.new.outcome == "allow" else self.new).failures


class InvalidRow(NamedTuple):
    position: Position
    error: str
