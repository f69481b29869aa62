"""Reads an archive's history from Kafka and from the bytes of the archive's files."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from scoregate_processor.archive import body_template
from scoregate_processor.archive.store import Archive
from tests.faults.archive_checker import ArchiveHistory
from tests.faults.load import compute_digest

KINDS_BY_TABLE = {
    "events": "responses",
    "decisions": "decisions",
    "receipts": "receipts",
    "policies": "policies",
}


def read_archive_history(stack, url, contents_by_path, erased_values):
    """`contents_by_path` has every file, by its path relative to `url`.

    A record is erased if it contains one of `erased_values`.
    """
    history = ArchiveHistory(stored_files={path: len(v) for path, v in contents_by_path.items()})
    for table, kind in KINDS_BY_TABLE.items():
        for message in stack.scan_topic(stack.cluster.get_topic(kind)):
            position = table, message.partition(), message.offset()
            history.records[position] = compute_digest(message.value())
            if any(value.encode() in message.value() for value in erased_values):
                history.erased_positions.add(position)
        for path, size_bytes in list_snapshot_files(url, table):
            history.snapshot_files[path] = size_bytes
            if history.stored_files.get(path) == size_bytes:
                history.rows += [
                    ((table, row["kafka_partition"], row["kafka_offset"]), _compute_row_digest(row))
                    for row in _read_parquet_rows(contents_by_path[path])
                ]
    if erased_values:
        history.paths_with_erased_values = [
            path for path, data in contents_by_path.items() if _has_any_value(data, erased_values)
        ]
    return history


def list_snapshot_files(url, table):
    """Return the relative path and the size of each file of the table's current version."""
    snapshot = DeltaTable(f"{url}/{table}", storage_options=Archive(url).storage_options)
    actions = pa.table(snapshot.get_add_actions()).select(["path", "size_bytes"]).to_pylist()
    return [(f"{table}/{action['path']}", action["size_bytes"]) for action in actions]


def _read_parquet_rows(data):
    for batch in pq.ParquetFile(io.BytesIO(data)).iter_batches(64):
        yield from batch.to_pylist()


def _compute_row_digest(row):
    if "body_template" in row:
        values = [row[column] for column in body_template.COLUMNS]
        return compute_digest(body_template.restore_body(row["body_template"], values).encode())
    return compute_digest(row["event"] if "event" in row else row["body"].encode())


def _has_any_value(data, values):
    """An incomplete Parquet file counts, because its compressed pages cannot be searched."""
    if not data.startswith(b"PAR1"):
        return any(value.encode() in data for value in values)
    if not data.endswith(b"PAR1"):
        return True
    return any(value in text for text in map(repr, _read_parquet_rows(data)) for value in values)
