"""Compresses a record batch, and decompresses one in memory that does not grow with its size.

A batch of a few hundred kilobytes can decompress to hundreds of megabytes. This module converts
it to a sequence of small uncompressed batches. The format is described at
https://kafka.apache.org/documentation/#recordbatch.
"""

import gzip
import struct
from collections.abc import Iterator
from compression import zstd
from functools import partial
from io import BytesIO
from typing import NamedTuple

import cramjam
from aiokafka.record.util import calc_crc32c

MAX_DECOMPRESSED_BYTES = 4 * 2**20

_HEADER = struct.Struct(">qiibIhiqqqhii")
_LENGTH_FIELD = struct.Struct(">8xi")  # Every message format starts with an offset and a length.
_CRC_FIELD = slice(17, 21)  # It covers all the bytes after it.
_ZSTD_LEVEL = 1  # Up to 40% less CPU time than the default of 3, for up to 8% more bytes.
_CODEC_MASK = 0x07
_GZIP, _LZ4, _ZSTD = 1, 3, 4
_LZ4_INDEPENDENT_BLOCKS, _LZ4_BLOCK_CHECKSUM, _LZ4_CONTENT_SIZE = 0x20, 0x10, 0x08
_LZ4_UNCOMPRESSED_BLOCK = 2**31
_MAX_VARINT_BYTES = 10


class _BatchHeader(NamedTuple):
    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int


def iterate_batches(data: bytes) -> Iterator[bytes]:
    """Yield the complete batches in a partition's fetched `data`; the last can be truncated."""
    start = 0
    while start + _LENGTH_FIELD.size <= len(data):
        (length,) = _LENGTH_FIELD.unpack_from(data, start)
        end = start + _LENGTH_FIELD.size + max(0, length)
        if end > len(data):
            return
        yield data[start:end]
        start = end


def split_batch(batch: bytes, start_offset: int) -> Iterator[bytes] | None:
    """Return uncompressed batches that hold the records of `batch` from `start_offset` on.

    Returns None if `batch` can be decompressed at once. The new batches have no valid CRC.
    """
    # The header ends with the record count. Single records are common, so check that first.
    if len(batch) < _HEADER.size or batch.endswith(b"\0\0\0\1", 0, _HEADER.size):
        return None
    header = _BatchHeader._make(_HEADER.unpack_from(batch))
    if header.magic != 2 or not header.record_count:
        return None
    blocks = _decompress_blocks(header.attributes & _CODEC_MASK, batch[_HEADER.size :])
    return None if blocks is None else _build_batches(header, blocks, start_offset)


def compress_batch(batch: bytes) -> bytes:
    """Return the uncompressed `batch` with its records compressed by zstd."""
    header = _BatchHeader._make(_HEADER.unpack_from(batch))
    records = zstd.compress(memoryview(batch)[_HEADER.size :], _ZSTD_LEVEL)
    length = _HEADER.size - _LENGTH_FIELD.size + len(records)
    header = header._replace(length=length, attributes=header.attributes | _ZSTD)
    compressed = bytearray(_HEADER.pack(*header) + records)
    compressed[_CRC_FIELD] = calc_crc32c(compressed[_CRC_FIELD.stop :]).to_bytes(4)
    return bytes(compressed)


def _decompress_blocks(codec: int, payload: bytes) -> Iterator[bytes] | None:
    """Returns None for Snappy too, whose compression ratio is at most about 20."""
    if codec == _ZSTD:
        size = zstd.get_frame_info(payload).decompressed_size
        if size is None or size > MAX_DECOMPRESSED_BYTES:
            return _decompress_zstd_blocks(payload)
    elif codec == _GZIP:
        return iter(partial(gzip.GzipFile(fileobj=BytesIO(payload)).read, 2**20), b"")
    elif codec == _LZ4 and len(payload) * 255 > MAX_DECOMPRESSED_BYTES:
        flags, block_descriptor = payload[4:6]
        if flags & _LZ4_INDEPENDENT_BLOCKS:
            return _decompress_lz4_blocks(payload, flags, 4 ** (4 + (block_descriptor >> 4)))
    return None


def _decompress_zstd_blocks(frames: bytes) -> Iterator[bytes]:
    """`ZstdFile` would copy each block twice more."""
    while frames:
        decompressor = zstd.ZstdDecompressor()
        yield decompressor.decompress(frames, 2**20)
        while not decompressor.eof:
            if decompressor.needs_input:
                raise EOFError("a zstd frame is truncated")
            yield decompressor.decompress(b"", 2**20)
        frames = decompressor.unused_data


def _decompress_lz4_blocks(frame: bytes, flags: int, max_block_bytes: int) -> Iterator[bytes]:
    stream = BytesIO(frame)
    stream.seek(15 if flags & _LZ4_CONTENT_SIZE else 7)
    while size := int.from_bytes(stream.read(4), "little"):
        block = stream.read(size & ~_LZ4_UNCOMPRESSED_BLOCK)
        if size & _LZ4_UNCOMPRESSED_BLOCK:
            yield block
        else:
            output = bytearray(max_block_bytes)
            output_size = cramjam.lz4.decompress_block_into(block, output, max_block_bytes)
            yield bytes(output[:output_size])
        if flags & _LZ4_BLOCK_CHECKSUM:
            stream.read(4)


def _build_batches(
    header: _BatchHeader, blocks: Iterator[bytes], start_offset: int
) -> Iterator[bytes]:
    buffer, remaining_count = bytearray(), header.record_count
    for block in blocks:
        buffer += block
        if len(buffer) <= MAX_DECOMPRESSED_BYTES:
            continue
        end, record_count, last_offset_delta = _scan_complete_records(buffer)
        # aiokafka moves its position to the end of each batch, even if that is backwards.
        if record_count and header.base_offset + last_offset_delta >= start_offset:
            yield _encode_batch(header, buffer[:end], record_count, last_offset_delta)
        del buffer[:end]
        remaining_count -= record_count
    yield _encode_batch(header, buffer, remaining_count, header.last_offset_delta)


def _scan_complete_records(buffer: bytearray) -> tuple[int, int, int]:
    """Return the byte length, the count and the last offset delta of the complete records."""
    end = record_count = last_body_start = 0
    while end + _MAX_VARINT_BYTES <= len(buffer):
        length, body_start = _read_varint(buffer, end)
        if body_start + length > len(buffer):
            break
        end, last_body_start = body_start + max(0, length), body_start
        record_count += 1
    # A record's body starts with one byte of attributes, a timestamp delta and an offset delta.
    _, offset_delta_start = _read_varint(buffer, last_body_start + 1)
    last_offset_delta, _ = _read_varint(buffer, offset_delta_start)
    return end, record_count, last_offset_delta


def _read_varint(buffer: bytearray, index: int) -> tuple[int, int]:
    """Return the zigzag-encoded integer at `index`, and the index after it."""
    value = 0
    for byte_count, byte in enumerate(buffer[index : index + _MAX_VARINT_BYTES], 1):
        value |= (byte & 0x7F) << 7 * (byte_count - 1)
        if byte < 0x80:
            break
    return (value >> 1) ^ -(value & 1), index + byte_count


def _encode_batch(
    header: _BatchHeader, records: bytearray, record_count: int, last_offset_delta: int
) -> bytes:
    header = header._replace(
        length=_HEADER.size - _LENGTH_FIELD.size + len(records),
        attributes=header.attributes & ~_CODEC_MASK,
        last_offset_delta=last_offset_delta,
        record_count=record_count,
    )
    return _HEADER.pack(*header) + records
