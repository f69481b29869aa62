"""A replay's results in SQLite, so that the join uses no memory and a replay can be resumed.

The store holds ids, outcomes, scores, offsets and segments, and no text of any prompt or answer.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter

import orjson

from scoregate_processor.replay import result_sql as sql
from scoregate_processor.replay.coverage import CoverageKey
from scoregate_processor.replay.decision_summary import (
    FINGERPRINT_SQL,
    NO_POLICY_SUMMARY,
    decode_summary,
)
from scoregate_processor.replay.event_source import Position
from scoregate_processor.replay.result_rows import (
    ChangedEvent,
    IdentifiedEvent,
    InvalidRow,
    RecordedRow,
    ResultRow,
    ScoredEvent,
    SummaryPair,
)
from scoregate_processor.replay.row_batches import insert_encoded_rows, insert_rows
from scoregate_processor.replay.state_files import create_state_file, delete_state_file
from scoregate_processor.storage.segments import Segment
from scoregate_schemas.codec import Body, encode_json
from scoregate_schemas.errors import InputError, ScoregateError


@contextmanager
def open_result_store(name: str | None = None) -> Iterator[ResultStore]:
    """With a `name`, the store is kept on disk if the block fails after adding a result."""
    path = create_state_file(name) if name else None
    try:
        with closing(sqlite3.connect(path or "", timeout=0)) as connection:
            store, is_finished = ResultStore(connection), False
            try:
                yield store
                is_finished = True
            finally:
                if path and (is_finished or not store.has_results):
                    delete_state_file(path)
    except sqlite3.Error as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise InputError("a replay with this --id is running") from None
        raise ScoregateError(f"cannot store results in {path or 'TMPDIR'}: {error}") from None


class ResultStore:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._execute = connection.execute
        connection.executescript(sql.CREATE_TABLES)
        self.has_results = bool(self._execute("SELECT 1 FROM results LIMIT 1").fetchone())

    def load_parameters(self) -> Body | None:
        """Return the parameters with which the replay was first started."""
        row = self._execute("SELECT json FROM parameters").fetchone()
        return orjson.loads(*row) if row else None

    def save_parameters(self, parameters: Body) -> None:
        insert_rows(self._connection, "parameters", [(encode_json(parameters),)])

    def add_results(self, rows: Sequence[ResultRow]) -> None:
        insert_rows(self._connection, "results", rows)
        self.has_results |= bool(rows)

    def add_recorded_decisions(self, rows: Sequence[RecordedRow]) -> None:
        insert_rows(self._connection, "recorded", rows)

    def add_encoded_results(self, encoded_rows: bytes) -> None:
        """Like `add_results`, for the result of `encode_rows`."""
        insert_encoded_rows(self._connection, "results", encoded_rows)
        self.has_results |= bool(encoded_rows)

    def add_encoded_decisions(self, encoded_rows: bytes) -> None:
        insert_encoded_rows(self._connection, "recorded", encoded_rows)

    def reset_claims(self) -> None:
        """Release every claim except those of the events that have a result."""
        self._connection.executescript(
            "DELETE FROM claimed;"
            "INSERT OR IGNORE INTO claimed SELECT event_hash FROM results ORDER BY event_hash"
        )

    def claim_event(self, event_hash: bytes, partition: int, offset: int) -> bool:
        """Return True only for the first claim of `event_hash`."""
        if self._execute("INSERT OR IGNORE INTO claimed VALUES (?)", (event_hash,)).rowcount:
            return True
        self._execute("INSERT INTO duplicates VALUES (?, ?, ?)", (event_hash, partition, offset))
        return False

    def count_valid_results(self) -> int:
        """Duplicates are counted, so this is exact only if every event was claimed first."""
        return int(self._execute("SELECT count(scores) FROM results").fetchone()[0])

    def join_by_hash(self) -> None:
        """Pair each distinct event with its first recorded decision, for the queries below."""
        self._connection.executescript(sql.JOIN_BY_HASH)

    def join_by_event_id(self) -> int:
        """Find baselines for events whose bytes were rewritten, and return how many were found."""
        self._execute(sql.FIND_UNMATCHED)
        if not self._execute("SELECT 1 FROM unmatched LIMIT 1").fetchone():
            return 0
        self._execute(sql.JOIN_BY_EVENT_ID)
        with self._connection:
            return self._execute(sql.APPLY_ID_MATCHES).rowcount

    def delete_default_tenant(self, candidate_name: str) -> int:
        """Delete the events that another policy decided as the default, and return their count."""
        with self._connection:
            return self._execute(sql.DELETE_DEFAULT_TENANT, {"name": candidate_name}).rowcount

    def set_baseline(self, summary: bytes) -> None:
        """Give every joined event the same old decision."""
        with self._connection:
            self._execute("UPDATE joined SET old_summary = ?", (summary,))

    def count_skipped_events(self) -> Counter[str | None]:
        """Count by the policy that the events name."""
        return Counter(dict(self._execute(sql.COUNT_SKIPPED)))

    def count_filtered_events(self) -> int:
        return int(self._execute(sql.COUNT_FILTERED).fetchone()[0])

    def count_segments(self) -> int:
        return int(self._execute(sql.COUNT_SEGMENTS).fetchone()[0])

    def read_segment_pairs(self) -> Iterator[tuple[Segment, dict[SummaryPair, int]]]:
        """Yield the result of `count_summary_pairs` for each segment."""
        for segment, rows in groupby(self._execute(sql.COUNT_SEGMENT_PAIRS), itemgetter(0)):
            pair_counts = {SummaryPair(old, new): count for _, old, new, count in rows}
            yield tuple(orjson.loads(segment)), pair_counts

    def count_unnamed_events(self) -> int:
        query = "SELECT count(event_id) FROM joined WHERE tenant IS NULL"
        return int(self._execute(query).fetchone()[0])

    def count_summary_pairs(self) -> dict[SummaryPair, int]:
        rows = self._execute("SELECT old_summary, new_summary FROM joined WHERE error IS NULL")
        return {SummaryPair(*row): count for row, count in Counter(rows).items()}

    def count_coverage_keys(self) -> dict[CoverageKey, int]:
        rows = self._execute(
            "SELECT new_summary, profile, unscored_indices FROM joined "
            "WHERE new_summary IS NOT NULL"
        )
        counts = Counter[CoverageKey]()
        for (summary, profile, indices), count in Counter(rows).items():
            fingerprint = decode_summary(summary).fingerprint
            counts[CoverageKey(fingerprint, profile, frozenset(orjson.loads(indices)))] += count
        return counts

    def count_invalid_events(self) -> int:
        return int(self._execute("SELECT count(error) FROM joined").fetchone()[0])

    def list_invalid_events(self, limit: int) -> list[InvalidRow]:
        rows = self._execute(
            "SELECT partition, offset, error FROM joined WHERE error IS NOT NULL "
            "ORDER BY partition, offset LIMIT ?",
            (limit,),
        )
        return [InvalidRow(Position(partition, offset), error) for partition, offset, error in rows]

    def read_changes(self) -> Iterator[ChangedEvent]:
        # A summary starts with `["` and its outcome, and the outcomes differ in their first letter.
        return self._read_changes(
            "WHERE substr(old_summary, 3, 1) != substr(new_summary, 3, 1) "
            "ORDER BY partition, offset"
        )

    def read_examples(self, pair: SummaryPair, limit: int) -> Iterator[ChangedEvent]:
        """Rows are in hash order, so the sample is unbiased and the same on every run."""
        return self._read_changes("WHERE old_summary = ? AND new_summary = ? LIMIT ?", *pair, limit)

    def read_event(self, row_id: int) -> ChangedEvent:
        """Its outcome need not have changed. With no baseline, it counts as allowed before."""
        return next(self._read_changes("WHERE rowid = ?", row_id))

    def read_identified_events(self) -> Iterator[IdentifiedEvent]:
        return map(IdentifiedEvent._make, self._execute(sql.SELECT_IDENTIFIED))

    def read_all_ids(self) -> Iterator[tuple[str, bool]]:
        """Yield both ids of each valid event, skipped or not, and whether it was filtered out."""
        query = "SELECT event_id, response_id, skip_reason FROM results"
        for *ids, skip_reason in self._execute(query):
            yield from ((identifier, skip_reason == "filter") for identifier in ids if identifier)

    def read_scored_events(self) -> Iterator[ScoredEvent]:
        """Yield the events whose new decision is conclusive, grouped by policy."""
        fingerprint = FINGERPRINT_SQL.format("new_summary")
        for row_id, summary, profile, scores in self._execute(
            "SELECT rowid, new_summary, profile, scores FROM joined "
            f"WHERE new_summary IS NOT NULL ORDER BY {fingerprint}, rowid"
        ):
            new = decode_summary(summary)
            yield ScoredEvent(row_id, new.failures, profile, orjson.loads(scores), new.fingerprint)

    def _read_changes(self, clauses: str, *parameters: object) -> Iterator[ChangedEvent]:
        rows = self._execute(sql.SELECT_CHANGES + clauses, parameters)
        for row_id, event_id, event_hash, partition, offset, old, new, *columns in rows:
            scores, claims, segment = columns
            position = Position(partition, offset)
            summaries = decode_summary(old or NO_POLICY_SUMMARY), decode_summary(new)
            claim_details = orjson.loads(claims) if claims else {}
            yield ChangedEvent(
                row_id,
                event_id,
                event_hash.hex(),
                position,
                *summaries,
                orjson.loads(scores),
                claim_details,
                tuple(orjson.loads(segment)) if segment else (),
            )
