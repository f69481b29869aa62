"""Assembles a stream that the caller receives live."""

from scoregate_processor.client.admission_controller import OverloadedError, Reservation
from scoregate_processor.enforcement.buffered_stream import MeteredAssembler
from scoregate_processor.enforcement.enforcer import has_output
from scoregate_schemas.codec import Body
from scoregate_schemas.errors import BrokenStreamError, ProviderError
from scoregate_schemas.providers.stream_assembler import END_OF_FRAME, StreamAssembler


class StreamObserver:
    """No failure of its own interrupts the relay."""

    def __init__(
        self, assembler: StreamAssembler, reservation: Reservation, max_bytes: int
    ) -> None:
        self._metered_assembler = MeteredAssembler(assembler, reservation)
        self._remaining_bytes = max_bytes
        self.provider_error: ProviderError | None = None
        self.is_over_limit = False

    def is_complete(self) -> bool:
        return self._metered_assembler.assembler.is_complete

    def add_chunk(self, chunk: bytes) -> None:
        self._remaining_bytes -= len(chunk)
        self.is_over_limit |= self._remaining_bytes < 0
        if self.is_over_limit:
            return
        try:
            self._metered_assembler.add_chunk(chunk)
        except BrokenStreamError:
            pass
        except OverloadedError:
            self.is_over_limit = True
        except ProviderError as error:
            self.provider_error = error

    def build_response(self) -> Body:
        """Return all that the caller received. Raises `ProviderError` if that is only an error."""
        self.add_chunk(END_OF_FRAME)
        response = self._metered_assembler.assembler.build_partial_response()
        if self.provider_error and not has_output(response):
            raise self.provider_error
        return response
