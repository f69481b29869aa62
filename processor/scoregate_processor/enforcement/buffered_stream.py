"""Holds a provider's stream, and assembles its response, within a request's reservation."""

from collections.abc import AsyncIterable

from scoregate_processor.client.admission_controller import Reservation
from scoregate_processor.enforcement.enforcer import redact_provider_error
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import BrokenStreamError, ProviderError
from scoregate_schemas.masking.masker import ResponseMasker
from scoregate_schemas.providers.adapter import ProviderAdapter
from scoregate_schemas.providers.stream_assembler import StreamAssembler


class MeteredAssembler:
    """Counts the memory of a `StreamAssembler` against a request's reservation."""

    def __init__(self, assembler: StreamAssembler, reservation: Reservation) -> None:
        self.assembler = assembler
        self._reservation = reservation
        self._reserved_bytes = 0

    def add_chunk(self, chunk: bytes) -> None:
        """Raises `OverloadedError`, `ProviderError` or `BrokenStreamError`."""
        try:
            self.assembler.feed(chunk)
        finally:
            if (added_bytes := self.assembler.retained_bytes - self._reserved_bytes) > 0:
                self._reservation.reserve(added_bytes)
                self._reserved_bytes += added_bytes


class BufferedStream:
    """Releases nothing before the final decision."""

    def __init__(self, adapter: ProviderAdapter, reservation: Reservation, max_bytes: int) -> None:
        self.content = bytearray()  # what the caller has not received
        self.released_chars = 0
        self.awaits_first_check = False  # if so, each chunk should be passed on at once
        self._adapter = adapter
        self._reservation = reservation
        self._assembler = adapter.create_stream_assembler()
        self._metered_assembler = MeteredAssembler(self._assembler, reservation)
        self._byte_count = 0
        self._max_bytes = max_bytes

    def is_complete(self) -> bool:
        return self._assembler.is_complete

    async def read_chunks(self, chunks: AsyncIterable[bytes]) -> Body:
        """Return the response. Raises what `MeteredAssembler.add_chunk` raises."""
        try:
            async for chunk in chunks:
                self._add_chunk(chunk)
            return self._assembler.finish()
        except ProviderError as error:
            raise redact_provider_error(error, self._assembler.build_partial_response()) from None

    def build_fallback_events(self, fallback_response: Body) -> list[Body]:
        return self._adapter.build_stream_events(fallback_response)

    def apply_masks(self, masker: ResponseMasker) -> None:
        """Raises `MaskError`."""
        self.content[:] = masker.mask_stream(self._read_released_frames(), bytes(self.content))

    def _read_released_frames(self) -> bytes:
        return b""

    def _add_chunk(self, chunk: bytes) -> None:
        self._byte_count += len(chunk)
        if self._byte_count > self._max_bytes:
            raise BrokenStreamError(f"is longer than {self._max_bytes} bytes")
        self._reservation.reserve(len(chunk))
        self.content += chunk
        self._metered_assembler.add_chunk(chunk)
