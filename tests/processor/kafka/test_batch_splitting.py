import random
import tracemalloc

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from scoregate_processor.kafka.batch_splitting import compress_batch, iterate_batches, split_batch

CODECS = pytest.mark.parametrize("codec", [1, 3, 4], ids=["gzip", "lz4", "zstd"])


def build_batch(codec, values):
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 2**30)
    for offset, value in enumerate(values):
        builder.append(offset, 1000 * offset, b"key", value, [("header", b"%d" % offset)])
    return bytes(builder.build())


def read_records(batches):
    return [
        (record.offset, record.timestamp, record.key, record.value, record.headers)
        for batch in batches
        for record in MemoryRecords(batch).next_batch()
    ]


@CODECS
def test_split_batches_hold_same_records(codec):
    generator = random.Random(0)
    values = [None, generator.randbytes(200_000), b"x" * 6 * 2**20, b"", *[b"y" * 9000] * 1000]
    batch = build_batch(codec, values)
    parts = list(split_batch(batch, 0))
    assert len(parts) > 2
    assert read_records(parts) == read_records([batch])
    for part in parts:
        assert MemoryRecords(part).next_batch().next_offset == read_records([part])[-1][0] + 1


@CODECS
def test_split_omits_batches_before_start_offset(codec):
    parts = split_batch(build_batch(codec, [b"x" * 5 * 2**20] * 4), 2)
    assert [offset for offset, *_ in read_records(parts)] == [2, 3]


@CODECS
def test_memory_does_not_grow_with_batch_size(codec):
    batch = build_batch(codec, [b"x" * 2**20] * 60)
    tracemalloc.start()
    try:
        total_bytes = sum(map(len, split_batch(batch, 0)))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 30 * 2**20 < 60 * 2**20 < total_bytes


@pytest.mark.parametrize("codec", [0, 2, 3, 4], ids=["none", "snappy", "lz4", "zstd"])
def test_small_batch_is_not_split(codec):
    assert split_batch(build_batch(codec, [b"value" * 100] * 10), 0) is None


def test_truncated_last_batch_is_skipped():
    batch = build_batch(0, [b"value"])
    for length in (0, 5, 12, len(batch) - 1):
        assert list(iterate_batches(batch * 2 + batch[:length])) == [batch, batch]


def test_truncated_zstd_frame_is_an_error():
    batch = build_batch(4, [b"x" * 5 * 2**20, b"y"])
    with pytest.raises(EOFError):
        list(split_batch(batch[:-4], 0))


@pytest.mark.parametrize("values", [[None], [b"", b"value" * 1000, b"x"]])
def test_compressed_batch_is_valid_and_holds_same_records(values):
    batch = build_batch(0, values)
    compressed = compress_batch(batch)
    assert list(iterate_batches(compressed)) == [compressed]
    assert MemoryRecords(compressed).next_batch().validate_crc()
    assert read_records([compressed]) == read_records([batch])
    assert len(compressed) < 200
