"""Labels decisions by id, and copies their events from Kafka into the database."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import batched
from typing import NamedTuple

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.delivery import determine_delivery
from scoregate_processor.audit.event_fetcher import MissingEventError, fetch_events
from scoregate_processor.audit.label_store import (
    LabelName,
    StoredLabel,
    delete_labels,
    fetch_copied_event,
    list_copied_seqs,
    store_labels,
)
from scoregate_processor.audit.lookup import find_by_ids, find_by_seqs, select_live
from scoregate_processor.kafka.config import Cluster
from scoregate_processor.report.text import format_ids, format_quantity
from scoregate_schemas import Decision, read_event
from scoregate_schemas.errors import InputError, ScoregateError

_LOOKUP_ID_COUNT = 5000
_MAX_WRITE_ROW_COUNT = 1000
_MAX_WRITE_BYTES = 16 * 2**20

_UNKNOWN = "no live decision has that event id, response id or decision id"
_AMBIGUOUS = "several live decisions have that id; use their decision ids"
_REVIEWED = "the review page gave the opposite label; change it there, or delete it with `none`"
_FALLBACK = (
    "the caller got the fallback message, so its feedback is not about the answer; "
    "to label the answer, use its event id"
)


class _FetchedEvent(NamedTuple):
    seq: int
    decision: Decision
    event: bytes | None = None  # None if the database has a copy, or there is an `error`
    error: MissingEventError | None = None


@dataclass
class LabellingResult:
    label_counts: Counter[LabelName] = field(default_factory=Counter)
    skipped_ids: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by cause
    uncopied_ids: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def list_notes(self, format_id: Callable[[str], str]) -> Iterator[str]:
        for cause, ids in self.skipped_ids.items():
            listed_ids = format_ids(ids, format_id)
            yield f"Skipped {format_quantity(len(ids), 'id')} ({listed_ids}): {cause}."
        for cause, ids in self.uncopied_ids.items():
            labels = format_quantity(len(ids), "label")
            yield f"Stored {labels} without the exchange ({format_ids(ids, format_id)}): {cause}."


async def label_decisions(
    database: Database, cluster: Cluster, labels_by_id: Mapping[str, LabelName], is_feedback: bool
) -> LabellingResult:
    """Repeating a call changes nothing, so one that was interrupted can be repeated.

    With `is_feedback`, a label under a response id is about the text that the caller got.
    """
    result = LabellingResult()
    ids_by_seq = _resolve_ids(database, labels_by_id, result)
    for seqs in batched(sorted(ids_by_seq), _LOOKUP_ID_COUNT, strict=False):
        async for batch in _fetch_event_batches(database, cluster, seqs):
            accepted = []
            for item in batch:
                identifier = ids_by_seq[item.seq]
                if is_feedback and _is_about_fallback(database, identifier, item):
                    result.skipped_ids[_FALLBACK].append(identifier)
                    continue
                if item.error:
                    result.uncopied_ids[str(item.error)].append(identifier)
                accepted.append(StoredLabel(item.seq, labels_by_id[identifier]))
            for row in store_labels(database, accepted, {item.seq: item.event for item in batch}):
                if row.label == labels_by_id[identifier := ids_by_seq[row.decision_seq]]:
                    result.label_counts[row.label] += 1
                else:
                    result.skipped_ids[_REVIEWED].append(identifier)
    return result


def unlabel_decision(database: Database, identifier: str) -> int:
    """Delete a decision's label and its exchange. Return the number of labels deleted."""
    matches = select_live(find_by_ids(database, [identifier]).get(identifier, []))
    if len(matches) != 1:
        raise ScoregateError(f"{identifier!r}: {_AMBIGUOUS if matches else _UNKNOWN}")
    with database.begin_transaction(is_exclusive=True) as connection:
        return delete_labels(connection, [matches[0].seq])


def _resolve_ids(
    database: Database, labels_by_id: Mapping[str, LabelName], result: LabellingResult
) -> dict[int, str]:
    """Map each decision's `seq` to its id. Raise `InputError` if two ids have opposite labels."""
    ids_by_seq: dict[int, str] = {}
    for identifiers in batched(labels_by_id, _LOOKUP_ID_COUNT, strict=False):
        matches = find_by_ids(database, identifiers)
        for identifier in identifiers:
            live = select_live(matches.get(identifier, []))
            if len(live) != 1:
                result.skipped_ids[_AMBIGUOUS if live else _UNKNOWN].append(identifier)
                continue
            first_id = ids_by_seq.setdefault(live[0].seq, identifier)
            if labels_by_id[first_id] != labels_by_id[identifier]:
                raise InputError(
                    f"{first_id!r} and {identifier!r} are the same answer, with opposite labels"
                )
    return ids_by_seq


async def _fetch_event_batches(
    database: Database, cluster: Cluster, seqs: tuple[int, ...]
) -> AsyncIterator[list[_FetchedEvent]]:
    with database.open_connection() as connection:
        copied_seqs = list_copied_seqs(connection, seqs)
    for chunk in batched(find_by_seqs(database, copied_seqs), _MAX_WRITE_ROW_COUNT, strict=False):
        yield [_FetchedEvent(seq, decision) for seq, decision in chunk]
    uncopied = find_by_seqs(database, {*seqs} - copied_seqs)
    seqs_by_id = {decision.decision_id: seq for seq, decision in uncopied}
    batch, batch_bytes = [], 0
    async for decision, event in fetch_events(cluster, (decision for _, decision in uncopied)):
        seq = seqs_by_id[decision.decision_id]
        if isinstance(event, MissingEventError):
            batch.append(_FetchedEvent(seq, decision, error=event))
        else:
            batch.append(_FetchedEvent(seq, decision, event))
            batch_bytes += len(event)
        if len(batch) == _MAX_WRITE_ROW_COUNT or batch_bytes > _MAX_WRITE_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch


def _is_about_fallback(database: Database, identifier: str, item: _FetchedEvent) -> bool:
    """A fallback message keeps the response's id. Only a caller that waits sets `decide_by`."""
    decision = item.decision
    if identifier in (decision.event_id, decision.decision_id):
        return False
    if determine_delivery(decision, None).delivered != "fallback":
        return False
    event = item.event or fetch_copied_event(database, decision.decision_id)
    return event is None or read_event(event).decide_by is not None
