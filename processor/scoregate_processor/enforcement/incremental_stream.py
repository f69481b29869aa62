"""Releases each prefix of a stream that the policy would allow as a whole answer."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from scoregate_processor.client.admission_controller import OverloadedError, Reservation
from scoregate_processor.client.decision_client import DecisionClient
from scoregate_processor.client.event_encoding import PreparedRequest
from scoregate_processor.client.prefix_client import PrefixesUnavailableError
from scoregate_processor.enforcement.buffered_stream import BufferedStream, MeteredAssembler
from scoregate_processor.enforcement.frame_scanner import FrameScanner
from scoregate_processor.enforcement.prefix_planner import Cut, PrefixPlan, PrefixPlanner
from scoregate_processor.runtime.loop import wait_with_timeout
from scoregate_processor.runtime.task_group import open_task_group
from scoregate_schemas import Decision
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import SENTENCE_END_REQUIRED
from scoregate_schemas.errors import BrokenStreamError, InputError, ProviderError
from scoregate_schemas.providers.adapter import ProviderAdapter

_IDLE_SECONDS = 0.3
# After these, the rest of the stream waits for the final decision.
_PREFIX_ERRORS = (
    PrefixesUnavailableError,
    OverloadedError,
    InputError,
    BrokenStreamError,
    ProviderError,
)


@dataclass(frozen=True, slots=True)
class StreamRequest:
    client: DecisionClient
    adapter: ProviderAdapter
    prepared: PreparedRequest
    reservation: Reservation
    event_id: str
    called_at: float  # on the monotonic clock


class IncrementalStream(BufferedStream):
    """Passes whole frames to `send_frames` while it reads, with one check in flight."""

    def __init__(
        self,
        request: StreamRequest,
        max_bytes: int,
        send_frames: Callable[[bytes], Awaitable[None]],
    ) -> None:
        adapter = request.adapter
        super().__init__(adapter, request.reservation, max_bytes)
        self.awaits_first_check = True
        self._request = request
        self._send_frames = send_frames
        self._planner = PrefixPlanner(request.prepared.byte_count)
        self._scanner = FrameScanner(adapter, self._planner)
        self._plan_found = asyncio.Event()
        self._ending = adapter.create_stream_ending()
        # This one lags behind the stream, so that a check reads exactly the frames up to a cut.
        self._prefix_assembler = MeteredAssembler(
            adapter.create_stream_assembler(), request.reservation
        )
        # Offsets in the whole stream. `content` starts at the first.
        self._released_offset = self._assembled_offset = 0
        # A mask's offsets count from the start of a text, so it needs these. They compress well.
        self._compressed_releases: list[bytes] = []

    async def read_chunks(self, chunks: AsyncIterable[bytes]) -> Body:
        try:
            async with open_task_group(self._release_prefixes()):
                return await super().read_chunks(chunks)
        except BaseException as error:
            if self.released_chars:
                self._publish_interrupted_answer(error)
            raise

    def build_fallback_events(self, fallback_response: Body) -> list[Body]:
        if self.released_chars:
            return self._ending.build_events(fallback_response)
        return super().build_fallback_events(fallback_response)

    def _read_released_frames(self) -> bytes:
        return b"".join(map(zlib.decompress, self._compressed_releases))

    def _add_chunk(self, chunk: bytes) -> None:
        super()._add_chunk(chunk)
        if self._byte_count >= self._scanner.resume_offset and not self._scanner.is_stopped:
            self._scanner.scan_frames(self.content, self._released_offset, may_merge=True)
            if self._planner.find_plan():
                self._plan_found.set()

    async def _release_prefixes(self) -> None:
        with suppress(*_PREFIX_ERRORS):
            while True:
                plan = await self._wait_for_plan()
                self._planner.record_check(plan)
                self.awaits_first_check = False
                if await self._check_plan(plan):
                    await self._release_frames(plan.cut)
        self._scanner.is_stopped = True

    async def _wait_for_plan(self) -> PrefixPlan:
        is_idle = False
        while not (plan := self._planner.find_plan(is_idle=is_idle)):
            self._plan_found.clear()
            byte_count = self._byte_count
            await wait_with_timeout(_IDLE_SECONDS, self._plan_found.wait())
            is_idle = self._byte_count == byte_count or self._scanner.is_stopped
            if is_idle and not self._scanner.is_stopped:
                self._scanner.scan_frames(self.content, self._released_offset, may_merge=False)
        return plan

    async def _check_plan(self, plan: PrefixPlan) -> bool:
        for cut in dict.fromkeys([plan.cut, plan.lookahead]):
            if (decision := await self._check_prefix(cut)).outcome != "allow":
                return False
        if decision.reason_code == SENTENCE_END_REQUIRED:
            self._planner.require_sentence_ends()
            if plan.is_speculative:
                self._scanner.resume_offset = 0  # the next frame can make a check due
                return False
        return True

    async def _check_prefix(self, cut: Cut) -> Decision:
        start, end = (o - self._released_offset for o in (self._assembled_offset, cut.offset))
        self._assembled_offset = cut.offset
        self._prefix_assembler.add_chunk(bytes(self.content[start:end]))
        request = self._request
        return await request.client.prefixes.check_prefix(
            request.event_id,
            request.prepared,
            self._prefix_assembler.assembler.build_prefix_response(),
            latency_ms=self._measure_latency_ms(),
            reservation=request.reservation,
        )

    async def _release_frames(self, cut: Cut) -> None:
        frames = bytes(self.content[: cut.offset - self._released_offset])
        del self.content[: len(frames)]
        self._released_offset, self.released_chars = cut
        self._ending.add_frames(frames)
        await self._send_frames(frames)
        self._compressed_releases.append(compressed := zlib.compress(frames, level=1))
        self._reservation.release(len(frames) - len(compressed))

    def _publish_interrupted_answer(self, error: BaseException) -> None:
        """The caller has text, so audit needs a decision even though the answer is unfinished."""
        cause = "overload" if isinstance(error, OverloadedError) else "provider_error"
        self._request.client.publish_interrupted(
            self._request.prepared,
            self._assembler.build_partial_response(),
            event_id=self._request.event_id,
            latency_ms=self._measure_latency_ms(),
            released_chars=self.released_chars,
            cause="disconnect" if isinstance(error, asyncio.CancelledError) else cause,
        )

    def _measure_latency_ms(self) -> float:
        return round((time.monotonic() - self._request.called_at) * 1000, 1)
