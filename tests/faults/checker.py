"""Checks a recorded history against the guarantees. Pure."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

type Position = tuple[int, int]  # a partition and an offset of the responses topic


class EventRecord(NamedTuple):
    digest: str  # of its bytes, which is also the id that its decision must have
    event_id: str | None
    answer_serial: str | None  # None marks an invalid record


class DecisionRecord(NamedTuple):
    source: Position
    timestamp_ms: int  # when the broker appended it
    decision_id: str
    event_id: str
    outcome: str
    reason_code: str
    checksum: int


class DeadLetterRecord(NamedTuple):
    source: Position
    timestamp_ms: int
    digest: str


class OffsetCommit(NamedTuple):
    partition: int
    offset: int
    timestamp_ms: int


class GatewayResponse(NamedTuple):
    status: int  # 0 if the connection broke or the caller disconnected
    event_id: str | None
    answer_serial: str | None  # of any provider text in the response
    sent_at: float = 0
    latency_seconds: float = 0


@dataclass
class History:
    acknowledged: dict[Position, str] = field(default_factory=dict)  # the digest of each
    events: dict[Position, EventRecord] = field(default_factory=dict)
    decisions: list[DecisionRecord] = field(default_factory=list)  # in log order
    dead_letters: list[DeadLetterRecord] = field(default_factory=list)
    commits: list[OffsetCommit] = field(default_factory=list)
    responses: list[GatewayResponse] = field(default_factory=list)
    receipts: set[str] = field(default_factory=set)  # event ids
    audit_rows: list[tuple[str, int]] = field(default_factory=list)  # decision id and checksum
    lag: int = 0

    @property
    def duplicate_count(self):
        """Decisions and dead letters beyond the first for their record."""
        return sum(
            len(records) - len({record.source for record in records})
            for records in (self.decisions, self.dead_letters)
        )


def find_violations(history):
    """Map each violated rule to the cases that violate it."""
    rules = {
        "lost": find_lost_events,
        "early_commit": find_early_commits,
        "phantom": find_phantom_records,
        "conflict": find_conflicting_ids,
        "leak": find_leaked_answers,
        "missing_receipt": find_missing_receipts,
        "audit": find_audit_mismatches,
        "lag": lambda history: [history.lag] if history.lag else [],
    }
    return {name: cases for name, find in rules.items() if (cases := list(find(history)))}


def find_lost_events(history):
    """An acknowledged event is in the log, and has its decision or dead letter."""
    for position, digest in history.acknowledged.items():
        if position not in history.events or history.events[position].digest != digest:
            yield position
    for position, timestamp_ms in _get_completion_times(history).items():
        if timestamp_ms == inf:
            yield position


def find_early_commits(history):
    """At the time of each commit, every record below its offset was complete."""
    commits, completion_times = defaultdict(list), _get_completion_times(history)
    for commit in sorted(history.commits):
        commits[commit.partition].append(commit)
    earliest_times = {}  # by partition, of the commits that pass the current record
    for partition, offset in sorted(completion_times, reverse=True):
        remaining_commits = commits[partition]
        while remaining_commits and remaining_commits[-1].offset > offset:
            commit_time = remaining_commits.pop().timestamp_ms
            earliest_times[partition] = min(earliest_times.get(partition, inf), commit_time)
        if earliest_times.get(partition, inf) < completion_times[partition, offset]:
            yield partition, offset


def find_phantom_records(history):
    """A decision names an event of the log, and a dead letter holds an invalid record's bytes."""
    for decision in history.decisions:
        event = history.events.get(decision.source)
        if not event or event.event_id != decision.event_id:
            yield decision
    for dead_letter in history.dead_letters:
        event = history.events.get(dead_letter.source)
        if not event or event.answer_serial or event.digest != dead_letter.digest:
            yield dead_letter


def find_conflicting_ids(history):
    """However often an event is decided, each decision's id is the digest of its bytes."""
    for decision in history.decisions:
        if (event := history.events.get(decision.source)) and event.digest != decision.decision_id:
            yield decision


def find_leaked_answers(history):
    """A caller got a provider's text only if the first decision on that exact text allowed it."""
    allowed = {(event.event_id, event.answer_serial) for event in _list_allowed_events(history)}
    for response in history.responses:
        if response.answer_serial and (response.event_id, response.answer_serial) not in allowed:
            yield response


def find_missing_receipts(history):
    """An answer that was allowed but withheld has a receipt."""
    event_ids = {event.event_id for event in _list_allowed_events(history)} - history.receipts
    for response in history.responses:
        if not response.answer_serial and response.event_id in event_ids:
            yield response


def find_audit_mismatches(history):
    """The database holds the first copy of each decision, once, and nothing else."""
    expected = Counter((d.decision_id, d.checksum) for d in _get_first_decisions(history).values())
    actual = Counter(history.audit_rows)
    yield from (expected - actual) + (actual - expected)


def _get_completion_times(history):
    """When each event had its decision, and each invalid record its dead letter."""
    decision_times, dead_letter_times = (
        {r.source: r.timestamp_ms for r in sorted(records, key=lambda r: -r.timestamp_ms)}
        for records in (history.decisions, history.dead_letters)
    )
    return {
        position: (decision_times if event.answer_serial else dead_letter_times).get(position, inf)
        for position, event in history.events.items()
    }


def _get_first_decisions(history):
    return {decision.decision_id: decision for decision in reversed(history.decisions)}


def _list_allowed_events(history):
    decisions = _get_first_decisions(history)
    return [
        event
        for event in history.events.values()
        if event.digest in decisions and decisions[event.digest].outcome == "allow"
    ]
