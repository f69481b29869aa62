"""Keeps the first row of each decision in a stream of any size, in bounded memory.

A large stream is partitioned into temporary files by a hash of the id. The engine's own sort is
slower, and fails with its memory limit while it merges its spill files.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from tempfile import TemporaryFile

import pyarrow as pa
import pyarrow.compute as pc

from scoregate_processor.archive.tables import LOG_ORDER

# The columns that `select_first_rows` needs.
SELECT_LIST = f"decision_id, {LOG_ORDER}"
MAX_BUFFERED_ROW_COUNT = 300_000

_HASH_BITS, _PARTITION_BITS = 32, 4
_HASHED_BYTES = 32  # the length of a worker's `decision_id`
_HASH_MULTIPLIER = pa.scalar(0x9E3779B97F4A7C15, pa.uint64())
_SORT_KEYS = [(name, "ascending") for name in LOG_ORDER.split(", ")]


def select_first_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    with ThreadPoolExecutor(1) as executor:  # Arrow releases the GIL
        tables = _split_by_hash(executor.map(_append_hashes, batches, buffersize=1), 0)
        yield from executor.map(_drop_duplicates, tables, buffersize=1)


def _append_hashes(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Neither library has a hash function for strings, so this one multiplies their words."""
    suffixes = pc.binary_slice(batch["decision_id"].cast(pa.binary()), -_HASHED_BYTES, 2**31 - 1)
    padded = pc.ascii_rpad(suffixes.view(pa.string()), _HASHED_BYTES).view(pa.binary())
    hashes = pa.scalar(0, pa.uint64())
    for start in range(0, _HASHED_BYTES, 8):
        words = pc.binary_slice(padded, start, start + 8).cast(pa.binary(8)).view(pa.uint64())
        products = pc.multiply(pc.add(hashes, words), _HASH_MULTIPLIER)
        hashes = pc.bit_wise_xor(products, pc.shift_right(products, pa.scalar(32, pa.uint64())))
    return batch.append_column("id_hash", hashes.cast(pa.uint32(), safe=False))


def _split_by_hash(batches: Iterator[pa.RecordBatch], used_bit_count: int) -> Iterator[pa.Table]:
    """Yield tables that fit in memory. All rows of one decision are in the same table."""
    buffered, row_count = [], 0
    for batch in batches:
        buffered.append(batch)
        row_count += batch.num_rows
        if row_count > MAX_BUFFERED_ROW_COUNT and used_bit_count < _HASH_BITS:
            # `pop` releases each batch as soon as it is written.
            all_batches = chain((buffered.pop() for _ in range(len(buffered))), batches)
            for partition in _write_partitions(all_batches, batch.schema, used_bit_count):
                yield from _split_by_hash(partition, used_bit_count + _PARTITION_BITS)
            return
    if row_count:
        yield pa.Table.from_batches(buffered)


def _write_partitions(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, used_bit_count: int
) -> Iterator[Iterator[pa.RecordBatch]]:
    """Split `batches` by the next bits of the hash, and yield a reader of each partition."""
    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile()) for _ in range(2**_PARTITION_BITS)]
        writers = [pa.ipc.new_stream(file, schema) for file in files]
        for batch in batches:
            hashes = pc.shift_right(batch["id_hash"], used_bit_count)
            indexes = pc.bit_wise_and(hashes, len(files) - 1)
            ordered, start = batch.take(pc.sort_indices(indexes)), 0
            index_counts = pc.value_counts(indexes).sort(by="values")
            for index, row_count in map(dict.values, index_counts.to_pylist()):
                writers[index].write_batch(ordered.slice(start, row_count))
                start += row_count
        for file, writer in zip(files, writers, strict=True):
            writer.close()
            file.seek(0)
            yield iter(pa.ipc.open_stream(file))
            file.close()


def _drop_duplicates(table: pa.Table) -> pa.Table:
    """Duplicates are rare, so only their rows are sorted."""
    counts = table.group_by("decision_id", use_threads=False).aggregate([([], "count_all")])
    repeated_ids = counts["decision_id"].filter(pc.greater(counts["count_all"], 1))
    is_repeated = pc.is_in(table["decision_id"], repeated_ids)
    repeated = table.filter(is_repeated).sort_by(_SORT_KEYS)
    first_rows = repeated.take(pc.index_in(repeated_ids, repeated["decision_id"]))
    return pa.concat_tables([table.filter(pc.invert(is_repeated)), first_rows])
