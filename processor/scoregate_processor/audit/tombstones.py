"""Stores tombstones, and finds those that cover a batch of decisions."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, insert, select

from scoregate_processor.audit.bulk import select_by_values
from scoregate_processor.audit.rows import DecisionRow
from scoregate_processor.audit.tables import tombstones
from scoregate_processor.storage.records import parse_stored_decision
from scoregate_processor.storage.terms import (
    Term,
    encode_term,
    list_metadata_terms,
    split_codes,
)
from scoregate_processor.storage.tombstone import Tombstone
from scoregate_schemas.codec import decode_json, encode_json


def store_tombstone(connection: Connection, tombstone: Tombstone) -> None:
    """Store it under each code by which a sink looks it up."""
    fields = tombstone._asdict() | {"conditions": encode_json(tombstone.conditions).decode()}
    rows = [fields | {"term_code": code} for code in tombstone.lookup_codes]
    connection.execute(insert(tombstones), rows)


def has_tombstones(connection: Connection) -> bool:
    return connection.scalar(select(tombstones.c.salt).limit(1)) is not None


def find_cutoffs(connection: Connection, rows: Sequence[DecisionRow]) -> dict[DecisionRow, int]:
    """Map each row that matches a tombstone to the latest such tombstone's `cutoff_us`.

    The codes select the candidates, so the cost does not grow with the number of other tombstones.
    """
    joined_codes = [row.terms or "".join(map(encode_term, _list_terms(row))) for row in rows]
    candidates = _fetch_tombstones(connection, set(split_codes("".join(joined_codes))))
    if not candidates:
        return {}
    rows_by_code = defaultdict[str, list[DecisionRow]](list)
    for row, codes in zip(rows, joined_codes, strict=True):
        for code in split_codes(codes):
            rows_by_code[code].append(row)

    cutoffs: dict[DecisionRow, int] = {}
    for tombstone in sorted(candidates, key=lambda tombstone: tombstone.cutoff_us):
        rarest_condition = min(
            tombstone.conditions,
            key=lambda condition: sum(len(rows_by_code[code]) for code in condition.values()),
        )
        for row in {row for code in rarest_condition.values() for row in rows_by_code[code]}:
            if tombstone.is_matched_by(_list_terms(row)):
                cutoffs[row] = tombstone.cutoff_us
    return cutoffs


def _fetch_tombstones(connection: Connection, codes: Collection[str]) -> list[Tombstone]:
    columns = tombstones.c.salt, tombstones.c.cutoff_us, tombstones.c.conditions
    return [
        Tombstone(row.salt, row.cutoff_us, decode_json(row.conditions.encode()))
        for row in select_by_values(connection, tombstones.c.term_code, codes, *columns)
    ]


def _list_terms(row: DecisionRow) -> list[Term]:
    return list_metadata_terms(parse_stored_decision(row.body).metadata)
