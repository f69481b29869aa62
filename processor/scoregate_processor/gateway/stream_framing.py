"""Converts a provider's stream to whole SSE frames, and frames back to its format. Pure."""

import re
from codecs import BOM_UTF8

from scoregate_processor.gateway.headers import EVENT_STREAM_TYPE, JSON_TYPE
from scoregate_schemas.errors import BrokenStreamError

_FRAME_ENDS = (b"\n\r\n", b"\n\n", b"\r\r")
_STRING_CONTENT = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_TEXT_BEFORE_BRACE = re.compile(rb'(?:[^{}"]++|"%b")*+' % _STRING_CONTENT.pattern, re.DOTALL)
_OPENING = re.compile(rb"\s*+\[?\s*+")
_SEPARATOR = re.compile(rb"\s*+,\s*+")
_CLOSING = re.compile(rb"[\s\[]*+\]?\s*+")
_LONE_CARRIAGE_RETURN = re.compile(rb"\r(?!\n)")
_DATA_PREFIX = b"data: "
_QUOTE, _OPENING_BRACE = b'"{'


class EventStreamFraming:
    """The decoding methods raise `BrokenStreamError`."""

    content_type = EVENT_STREAM_TYPE

    def __init__(self, max_frame_bytes: int) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._buffer = bytearray()

    def start_response(self) -> None:
        """Discard what a broken response has left."""
        self._buffer.clear()

    def decode_chunk(self, chunk: bytes) -> bytes:
        """Return the frames that `chunk` completes."""
        if not self._buffer and chunk.endswith(_FRAME_ENDS):
            return chunk
        start, end = max(0, len(self._buffer) - 2), 0
        self._append_chunk(chunk)
        for frame_end in _FRAME_ENDS:
            if (index := self._buffer.rfind(frame_end, max(start, end))) >= 0:
                end = index + len(frame_end)
        return self._take_bytes(end)

    def finish_response(self) -> bytes:
        """Return the last frame, if it has no blank line."""
        return self._take_bytes(len(self._buffer))

    def encode_frames(self, frames: bytes | bytearray, *, is_last: bool) -> bytes | bytearray:
        return frames

    def _append_chunk(self, chunk: bytes) -> None:
        if len(self._buffer) > self._max_frame_bytes:
            raise BrokenStreamError(f"has an event of more than {self._max_frame_bytes} bytes")
        self._buffer += chunk

    def _take_bytes(self, byte_count: int) -> bytes:
        data = bytes(self._buffer[:byte_count])
        del self._buffer[:byte_count]
        return data


class JsonArrayFraming(EventStreamFraming):
    """For a stream that is one JSON array of events. The caller gets the provider's own layout."""

    content_type = JSON_TYPE

    def __init__(self, max_frame_bytes: int) -> None:
        super().__init__(max_frame_bytes)
        self._opening, self._separator, self._closing = b"[", b",", b"]"
        self._has_encoded_element = False
        self.start_response()

    def start_response(self) -> None:
        super().start_response()
        self._scanned_bytes = self._depth = 0
        self._is_in_string = self._has_decoded_element = False

    def decode_chunk(self, chunk: bytes) -> bytes:
        self._append_chunk(chunk)
        frames: list[bytes] = []
        while self._find_brace():
            is_opening = self._buffer[self._scanned_bytes] == _OPENING_BRACE
            if is_opening and not self._depth:
                self._record_delimiter(self._take_bytes(self._scanned_bytes))
                self._scanned_bytes = 0
            self._scanned_bytes += 1
            self._depth += 1 if is_opening else -1
            if self._depth < 0:
                raise _create_format_error()
            if not self._depth:
                element = _LONE_CARRIAGE_RETURN.sub(b" ", self._take_bytes(self._scanned_bytes))
                frames += _DATA_PREFIX, element.replace(b"\n", b"\n" + _DATA_PREFIX), b"\n\n"
                self._scanned_bytes = 0
        return b"".join(frames)

    def finish_response(self) -> bytes:
        if not _CLOSING.fullmatch(remainder := super().finish_response()):
            raise BrokenStreamError("ended early") if self._depth else _create_format_error()
        if remainder.strip() == self._closing.strip():
            self._closing = remainder
        return b""

    def encode_frames(self, frames: bytes | bytearray, *, is_last: bool) -> bytes:
        parts: list[bytes] = []
        for frame in filter(None, bytes(frames).split(b"\n\n")):
            parts.append(self._separator if self._has_encoded_element else self._opening)
            parts.append(frame.removeprefix(_DATA_PREFIX).replace(b"\n" + _DATA_PREFIX, b"\n"))
            self._has_encoded_element = True
        if is_last:
            parts += b"" if self._has_encoded_element else self._opening, self._closing
        return b"".join(parts)

    def _find_brace(self) -> bool:
        """Advance to the next brace outside a string. Each byte is scanned at most twice."""
        while True:
            pattern = _STRING_CONTENT if self._is_in_string else _TEXT_BEFORE_BRACE
            match = pattern.match(self._buffer, self._scanned_bytes)
            assert match
            self._scanned_bytes = end = match.end()
            if end == len(self._buffer) or self._buffer[end] != _QUOTE:
                return end < len(self._buffer) and not self._is_in_string
            self._scanned_bytes += 1
            self._is_in_string = not self._is_in_string

    def _record_delimiter(self, delimiter: bytes) -> None:
        """The caller receives it, so it may hold no text."""
        if self._has_decoded_element:
            if not (_SEPARATOR.fullmatch(delimiter) and b"[" in self._opening):
                raise _create_format_error()
            self._separator = delimiter
        elif not _OPENING.fullmatch(delimiter := delimiter.removeprefix(BOM_UTF8)):
            raise _create_format_error()
        elif not self._has_encoded_element:
            # A provider that does not stream sends one object, with no brackets.
            self._opening, self._closing = delimiter, b"]" if b"[" in delimiter else b""
        self._has_decoded_element = True


def _create_format_error() -> BrokenStreamError:
    return BrokenStreamError("is not a JSON array of objects")
