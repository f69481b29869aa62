"""Incremental release for an application that calls the provider and streams by itself."""

import asyncio
import sys
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from scoregate_processor.client.decision_client import DecisionClient
from scoregate_processor.client.event_encoding import generate_event_id, prepare_request
from scoregate_processor.enforcement.actions import Release
from scoregate_processor.enforcement.enforcer import PendingExchange, enforce_policy
from scoregate_processor.enforcement.incremental_stream import IncrementalStream, StreamRequest
from scoregate_processor.runtime.task_group import cancel_tasks
from scoregate_schemas import Decision
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError
from scoregate_schemas.providers.frames import decode_frames
from scoregate_schemas.providers.registry import find_request_adapter, find_stream_adapter
from scoregate_schemas.providers.stream_assembler import encode_frames


class AnswerWithheldError(Exception):
    """The final decision on a stream is no allow or mask, so its remaining chunks are withheld."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(f"the answer is withheld: {decision.reason_code}")
        self.decision = decision


class CheckedStream:
    """Yields the provider's chunks once they are allowed."""

    def __init__(
        self, request: StreamRequest, chunks: AsyncIterable[Body], traceparent: str | None
    ) -> None:
        self.event_id = request.event_id
        self.decision: Decision | None = None  # the final one
        self._frames: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._task = asyncio.create_task(self._check_chunks(request, chunks, traceparent))
        self._task.add_done_callback(lambda _: self._frames.put_nowait(None))

    async def __aiter__(self) -> AsyncIterator[Body]:
        """Raises `AnswerWithheldError`, or the error with which the provider's stream failed."""
        while (frames := await self._frames.get()) is not None:
            for chunk in decode_frames(frames):
                yield chunk
        self._frames.put_nowait(None)  # a second iteration must not wait
        self._task.result()

    async def aclose(self) -> None:
        await cancel_tasks([self._task])
        if not self._task.cancelled():
            self._task.exception()  # the caller left before it would have been raised

    async def _check_chunks(
        self, request: StreamRequest, chunks: AsyncIterable[Body], traceparent: str | None
    ) -> None:
        iterator = aiter(chunks)
        first_chunk = _validate_chunk(await anext(iterator, {}))
        # One request can be valid in two APIs, whose streams differ.
        adapter = find_stream_adapter(first_chunk) or request.adapter
        prepared = replace(request.prepared, api=adapter.name)
        request = replace(request, adapter=adapter, prepared=prepared)
        stream = IncrementalStream(request, sys.maxsize, self._frames.put)
        response = await stream.read_chunks(_encode_chunks(first_chunk, iterator))
        exchange = PendingExchange(
            request.adapter,
            request.prepared,
            lambda: response,
            provider_seconds=time.monotonic() - request.called_at,
            traceparent=traceparent,
            event_id=request.event_id,
            reservation=request.reservation,
            released_chars=stream.released_chars,
            mask_stream=stream.apply_masks,
        )
        action = await enforce_policy(request.client, exchange)
        self.decision = action.decision
        if not isinstance(action, Release):
            raise AnswerWithheldError(action.decision)
        self._frames.put_nowait(bytes(stream.content))


@asynccontextmanager
async def check_stream(
    client: DecisionClient,
    request: Body,
    chunks: AsyncIterable[Body],
    *,
    metadata: Body | None = None,
    traceparent: str | None = None,
    policy: str | None = None,
) -> AsyncIterator[CheckedStream]:
    """`chunks` are the provider's stream events for `request`, as dicts. Raises `InputError`."""
    adapter = find_request_adapter(request)
    prepared = prepare_request(request, metadata, adapter.name, policy)
    with client.take_reservation() as reservation:
        stream_request = StreamRequest(
            client, adapter, prepared, reservation, generate_event_id(), time.monotonic()
        )
        stream = CheckedStream(stream_request, chunks, traceparent)
        try:
            yield stream
        finally:
            await stream.aclose()


async def _encode_chunks(first_chunk: Body, chunks: AsyncIterator[object]) -> AsyncIterator[bytes]:
    yield encode_frames([first_chunk])
    async for chunk in chunks:
        yield encode_frames([_validate_chunk(chunk)])


def _validate_chunk(chunk: object) -> Body:
    if not isinstance(chunk, dict):
        raise InputError(f"each of chunks must be a dict, got {type(chunk).__name__}")
    return chunk
