"""Reads and parses HTTP bodies within limits on their decompressed size and transfer time."""

import asyncio
from collections.abc import Callable

from aiohttp import StreamReader

from scoregate_schemas.codec import Body, encode_body
from scoregate_schemas.errors import InputError

# Images, audio and files stay out of the event, so a body with them may be this much larger.
MEDIA_SIZE_FACTOR = 4
_MIN_UPLOAD_BYTES_PER_SECOND = 16 * 2**10


class BodyTooLargeError(InputError):
    def __init__(self, max_bytes: int) -> None:
        super().__init__(
            f"the body is larger than {max_bytes} bytes, "
            f"or {max_bytes * MEDIA_SIZE_FACTOR} with its images, audio and files"
        )


async def read_body(
    content: StreamReader, max_bytes: int, reserve_bytes: Callable[[int], None]
) -> bytes:
    """Raises `BodyTooLargeError`, or whatever `reserve_bytes` raises."""
    chunks: list[bytes] = []
    remaining_bytes = max_bytes * MEDIA_SIZE_FACTOR
    while chunk := await content.readany():
        if (remaining_bytes := remaining_bytes - len(chunk)) < 0:
            raise BodyTooLargeError(max_bytes)
        reserve_bytes(len(chunk))
        # A list of one-byte chunks would take many times the bytes that were reserved.
        if chunks and len(chunks[-1]) < 1024:
            chunks[-1] += chunk
        else:
            chunks.append(chunk)
        if content.at_eof():
            break
    return b"".join(chunks)


async def read_body_with_timeout(
    content: StreamReader,
    max_bytes: int,
    reserve_bytes: Callable[[int], None],
    timeout_seconds: float,
) -> bytes:
    """Like `read_body`. Raises `TimeoutError` once the upload is `timeout_seconds` behind.

    Each chunk extends the deadline by its time at the minimum rate, so a large body on a slow
    link arrives, but one byte every few seconds does not keep a request in flight.
    """
    if content.is_eof():
        return await read_body(content, max_bytes, reserve_bytes)
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout_seconds

    def record_chunk(byte_count: int) -> None:
        nonlocal deadline
        reserve_bytes(byte_count)
        deadline += byte_count / _MIN_UPLOAD_BYTES_PER_SECOND
        deadline = min(deadline, loop.time() + timeout_seconds)
        if not timeout.expired():
            timeout.reschedule(deadline)

    async with asyncio.timeout_at(deadline) as timeout:
        return await read_body(content, max_bytes, record_chunk)


def parse_body(
    body_json: bytes,
    max_bytes: int,
    decode: Callable[[bytes], object],
    redact: Callable[[Body], Body],
) -> Body:
    """Raises `InputError`. Only what `redact` keeps out of the event may exceed `max_bytes`."""
    excess_bytes = len(body_json) - max_bytes
    # Media is one long string, whereas each small value takes many times its size once parsed.
    if excess_bytes > 0 and sum(map(body_json.count, b",[{")) > max_bytes // 2:
        raise BodyTooLargeError(max_bytes)
    if not isinstance(body := decode(body_json), dict):
        raise InputError("not a JSON object")
    if excess_bytes > 0 and excess_bytes > len(encode_body(body)) - len(encode_body(redact(body))):
        raise BodyTooLargeError(max_bytes)
    return body
