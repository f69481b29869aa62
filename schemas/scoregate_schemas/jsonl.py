"""Reads files in the JSON Lines format."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from io import BufferedIOBase, BytesIO

from scoregate_schemas.errors import InputError
from scoregate_schemas.event import MAX_EVENT_BYTES

NumberedLine = tuple[int, bytes]  # the line number starts at 1

_CHUNK_BYTES = 2**20
_ERRORS_BY_SIGNATURE = {
    (BOM_UTF16_LE, BOM_UTF16_BE, b"{\0", b"\0{"): "the file is UTF-16; save it as UTF-8",
    (b"\x1f\x8b",): "the file is compressed; pipe it through zcat",
    (b"[",): "the file is a JSON array; write one event a line, as `jq -c '.[]'` does",
    (b"{\n", b"{\r"): "the file is indented JSON; write one event a line, as `jq -c .` does",
}


def read_lines(file: BufferedIOBase) -> Iterator[list[NumberedLine]]:
    """Yield the non-blank lines in batches, without waiting for a pipe to fill a batch.

    Lines are stripped, so an event has the same `decision_id` whatever the file's line endings.
    A line over `MAX_EVENT_BYTES` is truncated, but stays over that limit.
    """
    line_number, partial_line = 1, bytearray()
    while chunk := file.read1(_CHUNK_BYTES):
        if line_number == 1 and not partial_line:
            _reject_other_formats(chunk)
        lines = BytesIO(chunk).readlines()  # several times faster than `split`
        remainder = b"" if chunk.endswith(b"\n") else lines.pop()
        if lines:
            lines[0] = bytes(partial_line + lines[0])
            partial_line.clear()
            yield _number_lines(lines, line_number)
            line_number += len(lines)
        if len(partial_line) <= MAX_EVENT_BYTES + _CHUNK_BYTES:
            partial_line += remainder
    yield _number_lines([bytes(partial_line)], line_number)


def _number_lines(lines: list[bytes], first_number: int) -> list[NumberedLine]:
    # A byte order mark can start any line of files that were joined with `cat`.
    stripped = (line.removeprefix(BOM_UTF8).strip() for line in lines)
    return [(number, line) for number, line in enumerate(stripped, first_number) if line]


def _reject_other_formats(first_chunk: bytes) -> None:
    for signatures, cause in _ERRORS_BY_SIGNATURE.items():
        if first_chunk.removeprefix(BOM_UTF8).startswith(signatures) and not _has_later_events(
            first_chunk
        ):
            raise InputError(cause)


def _has_later_events(first_chunk: bytes) -> bool:
    """Whether whole events follow, so that only the first line is invalid."""
    return b'\n{"' in first_chunk and not first_chunk.rstrip().endswith(b"]")
