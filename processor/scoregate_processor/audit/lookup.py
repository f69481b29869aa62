"""Finds decisions by the id of their event, of the provider's response, or of the decision."""

from collections import defaultdict
from collections.abc import Collection

from scoregate_processor.audit.bulk import select_by_values
from scoregate_processor.audit.database import Database
from scoregate_processor.audit.database_reader import DatabaseReader
from scoregate_processor.audit.reader import AuditReader, FoundDecision
from scoregate_processor.audit.tables import decisions
from scoregate_processor.report.text import MAX_LISTED_IDS, format_ids
from scoregate_processor.storage.records import parse_stored_decision
from scoregate_schemas.errors import ScoregateError

MIN_PREFIX_CHARS = 4


def match_ids(reader: AuditReader, identifiers: Collection[str]) -> dict[str, list[FoundDecision]]:
    """Map each known id to its live and replayed decisions, in the order of storage.

    An event id takes precedence over a response id, and that over a decision id. An event id that
    is only a copy of its response id does not, because other responses may share it.
    """
    matches: dict[str, list[FoundDecision]] = defaultdict(list)
    for field in (fields := reader.list_id_fields()):
        should_skip_copies = field == "event_id" and "response_id" in fields
        if not (unknown_ids := set(identifiers) - matches.keys()):
            break
        for found in reader.fetch_decisions(field, unknown_ids):
            identifier = getattr(found.decision, field)
            if not (should_skip_copies and identifier == found.decision.response_id):
                matches[identifier].append(found)
    return dict(matches)


def resolve_event_id(reader: AuditReader, identifier: str) -> str:
    """Return the one event that an id, or else a prefix of ids, selects. Raise `ScoregateError`."""
    matches = match_ids(reader, [identifier]).get(identifier, [])
    event_ids = [*dict.fromkeys(found.decision.event_id for found in matches)]
    is_too_short = len(identifier) < MIN_PREFIX_CHARS
    if not (event_ids or is_too_short or "\0" in identifier):
        event_ids = sorted(reader.find_event_ids(identifier, MAX_LISTED_IDS + 1))
    if not event_ids:
        hint = f"; a prefix needs {MIN_PREFIX_CHARS} characters" * is_too_short
        raise ScoregateError(f"there is nothing about {identifier!r} in {reader.name}{hint}")
    if len(event_ids) > 1:
        raise ScoregateError(f"{identifier!r} matches several events: {format_ids(event_ids)}")
    return event_ids[0]


def find_by_ids(database: Database, identifiers: Collection[str]) -> dict[str, list[FoundDecision]]:
    return match_ids(DatabaseReader(database), identifiers)


def find_by_seqs(database: Database, seqs: Collection[int]) -> list[FoundDecision]:
    with database.open_connection() as connection:
        rows = select_by_values(
            connection, decisions.c.seq, seqs, decisions.c.seq, decisions.c.body
        )
        return [FoundDecision(seq, parse_stored_decision(body)) for seq, body in rows]


def select_live(matches: list[FoundDecision]) -> list[FoundDecision]:
    return [found for found in matches if found.decision.replay_id is None]
