"""Keeps erased records out of the archive when Kafka delivers them again, or late.

A tombstone covers the events from before its cutoff, so the same user's later traffic is stored.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import batched

from deltalake import DeltaTable

from scoregate_processor.archive.appender import append_rows
from scoregate_processor.archive.deletion import erase_receipts, find_decided_events
from scoregate_processor.archive.fence import get_fence
from scoregate_processor.archive.rows import Row
from scoregate_processor.archive.store import Archive
from scoregate_processor.archive.tables import DECISIONS, ERASED_IDS, PRUNES, RECEIPTS, TableSpec
from scoregate_processor.storage.records import hash_id
from scoregate_processor.storage.terms import Term, encode_term
from scoregate_processor.storage.tombstone import Tombstone, hash_decision_key
from scoregate_schemas.codec import decode_json

_MAX_APPENDED_IDS = 500_000


class ErasureFilter:
    """The filter of one table's appender."""

    def __init__(self, archive: Archive, spec: TableSpec) -> None:
        self._archive = archive
        self._spec = spec
        self._is_loaded = False
        self._fence: str | None = None
        self._tombstones_by_code: dict[str, list[Tombstone]] = {}

    @property
    def has_tombstones(self) -> bool:
        return bool(self._tombstones_by_code)

    def drop_erased_rows(self, snapshot: DeltaTable, rows: list[Row]) -> list[Row]:
        """A later tombstone comes with a fence, which fails a commit that `snapshot` precedes."""
        if not self._is_loaded or get_fence(snapshot) != self._fence:
            self._tombstones_by_code = _fetch_tombstones(self._archive)
            self._is_loaded, self._fence = True, get_fence(snapshot)
        if not self.has_tombstones:
            return rows
        if self._spec is RECEIPTS:
            return self._drop_erased_receipts(rows)
        if "metadata" not in self._spec.record_columns:
            return rows
        erased_indices = self._find_erased_indices(rows)
        erased_ids = [rows[index][:2] for index in erased_indices]
        store_erased_ids(self._archive, erased_ids)
        if erased_ids and self._spec is DECISIONS:
            # A receipt has no metadata, so the erasure missed any that preceded its decision.
            erase_receipts(self._archive, (event_id for _, event_id in erased_ids if event_id))
        return [row for index, row in enumerate(rows) if index not in erased_indices]

    def _drop_erased_receipts(self, rows: list[Row]) -> list[Row]:
        ids_by_hash = {hash_id(event_id): event_id for event_id, *_ in rows}
        erased_ids = {ids_by_hash[key] for key in _fetch_erased_hashes(self._archive, ids_by_hash)}
        erased_ids -= find_decided_events(self._archive, erased_ids)
        return [row for row in rows if row[0] not in erased_ids]

    def _find_erased_indices(self, rows: list[Row]) -> set[int]:
        """Without `created_at`, only its id shows that a later copy of a record was erased."""
        erased_indices, later_hashes = set(), {}
        arrival_index = [*self._spec.row_columns].index(str(self._spec.date_source))
        for index, row in enumerate(rows):
            decision_id, _, event_time_us, created_at_us, metadata, metadata_lists = row[:6]
            if cutoff_us := self._find_cutoff(_list_terms(metadata, metadata_lists or {})):
                if min(event_time_us, row[arrival_index]) < cutoff_us:
                    erased_indices.add(index)
                elif created_at_us is None:
                    later_hashes[index] = hash_decision_key(decision_id)
        erased_hashes = _fetch_erased_hashes(self._archive, later_hashes.values())
        return erased_indices | {i for i, key in later_hashes.items() if key in erased_hashes}

    def _find_cutoff(self, terms: list[Term]) -> int | None:
        candidates = (
            tombstone
            for code in map(encode_term, terms)
            for tombstone in self._tombstones_by_code.get(code, ())
        )
        return max((t.cutoff_us for t in candidates if t.is_matched_by(terms)), default=None)


def store_erased_ids(archive: Archive, ids: Iterable[tuple[str, str | None]]) -> None:
    """Each of `ids` is a decision id and its event id."""
    for chunk in batched(ids, _MAX_APPENDED_IDS, strict=False):
        hashes = {hash_decision_key(decision_id) for decision_id, _ in chunk}
        hashes.update(hash_id(event_id) for _, event_id in chunk if event_id is not None)
        append_rows(archive, ERASED_IDS, [(id_hash,) for id_hash in sorted(hashes)])


def _list_terms(metadata: dict[str, str], metadata_lists: dict[str, list[str]]) -> list[Term]:
    return [
        (f".{path}", value)
        for path, joined_values in metadata.items()
        for value in metadata_lists.get(path, (joined_values,))
    ]


def _fetch_tombstones(archive: Archive) -> dict[str, list[Tombstone]]:
    tombstones_by_code = defaultdict[str, list[Tombstone]](list)
    if prunes := archive.find_table(PRUNES):
        query = "SELECT tombstone FROM prunes WHERE tombstone IS NOT NULL"
        for [encoded] in archive.read_rows(query, prunes=prunes):
            tombstone = Tombstone(**decode_json(encoded.encode()))
            for code in tombstone.lookup_codes:
                tombstones_by_code[code].append(tombstone)
    return tombstones_by_code


def _fetch_erased_hashes(archive: Archive, id_hashes: Collection[int]) -> set[int]:
    if not id_hashes or not (erased_ids := archive.find_table(ERASED_IDS)):
        return set()
    query = f"SELECT id_hash FROM erased_ids WHERE id_hash IN ({', '.join(map(str, id_hashes))})"
    return {id_hash for [id_hash] in archive.read_rows(query, erased_ids=erased_ids)}
