"""Parses server-sent events, and assembles a provider's stream into one response."""

from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from scoregate_schemas.codec import Body, decode_json, encode_json
from scoregate_schemas.errors import (
    BrokenStreamError,
    InputError,
    ProviderError,
    UnreadableResponseError,
)
from scoregate_schemas.providers.frame_merger import BLANK_LINE, MAX_RUN_BYTES, FrameMerger
from scoregate_schemas.providers.response_strings import FieldPath, ResponseSchema

# The field of an assembled response with the stream's strings that it would otherwise lack.
STREAMED_STRINGS_KEY = "streamed_strings"
DONE_FRAME = b"data: [DONE]\n\n"
# Completes the last frame of a stream, since some servers omit its blank line.
END_OF_FRAME = b"\n\n\n"

_CARRIAGE_RETURN = ord("\r")
_STRING_OVERHEAD_BYTES = 64
_PARSED_BYTES_PER_JSON_BYTE = 4
_KEEP_ALIVE_COMMENTS = (b"", b"keep-alive", b"keepalive", b"ping", b"OPENROUTER PROCESSING")


class StreamAssembler(ABC):
    """Accepts a stream in chunks that are split at any byte.

    `feed` and `finish` raise `ProviderError` or `BrokenStreamError`, and nothing else. Events after
    an error or after the closing event are parsed too, because the gateway may relay them.
    An error in a chunk that looks like further tokens can be raised by a later call instead.
    """

    def __init__(self, schema: ResponseSchema) -> None:
        self.is_complete = False  # the closing event has arrived
        self._schema = schema
        self._parsed_bytes = 0
        self._unparsed_bytes = 0
        self._merger = FrameMerger(schema)
        self._deferred_frames: list[bytes] = []
        self._partial_line: list[bytes] = []
        self._data_lines: list[bytes] = []
        self._event_name = b""
        self._is_after_carriage_return = False
        self._strings: dict[str, None] = {}  # an ordered set
        self._fragments: dict[FieldPath, list[str]] = defaultdict(list)
        self._values: dict[FieldPath, list[str]] = defaultdict(list)

    @property
    def retained_bytes(self) -> int:
        """An estimate of the memory that the assembler holds."""
        return self._parsed_bytes + self._unparsed_bytes

    def feed(self, chunk: bytes) -> None:
        self._unparsed_bytes += len(chunk)
        if self._is_after_carriage_return:
            chunk = chunk.removeprefix(b"\n")
        self._is_after_carriage_return = chunk.endswith(b"\r")
        if self._merger.continues_run(chunk) and self._unparsed_bytes < MAX_RUN_BYTES:
            self._deferred_frames.append(chunk)  # a later call merges it with the others
            return
        if self._deferred_frames:
            chunk = b"".join([*self._deferred_frames, chunk])
            self._deferred_frames.clear()
        if not (self._partial_line or self._data_lines or self._event_name):
            chunk = self._merger.merge_frames(chunk, 0, self._is_fragment)
        elif blank_line := BLANK_LINE.search(chunk):
            chunk = self._merger.merge_frames(chunk, blank_line.end(), self._is_fragment)
        if _CARRIAGE_RETURN in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *lines, remainder = chunk.split(b"\n")
        if lines and self._partial_line:
            lines[0] = b"".join([*self._partial_line, lines[0]])
            self._partial_line.clear()
        if remainder:
            self._partial_line.append(remainder)
        self._parse_lines(lines, len(remainder))

    def merge_frames(self, frames: bytes) -> bytes:
        """Return an equivalent stream in which one frame stands for each run of text frames."""
        frames = frames.replace(b"\r\n", b"\n")
        return FrameMerger(self._schema).merge_frames(frames, 0, self._is_fragment)

    def finish(self) -> Body:
        """Return the response. Call it when the provider has closed the stream cleanly."""
        self.feed(END_OF_FRAME)
        if not self._has_complete_response():
            raise BrokenStreamError("ended early")
        return self.build_prefix_response()

    def build_prefix_response(self) -> Body:
        """Return the response so far. Call it between frames; the stream can then continue."""
        self.feed(END_OF_FRAME)
        try:
            return self._build_response_with_strings()
        except UnreadableResponseError, RecursionError:
            raise BrokenStreamError("has an unreadable event") from None

    def build_partial_response(self) -> Body:
        """Return what has arrived of a stream that may have failed. It never raises."""
        with suppress(BrokenStreamError, ProviderError):
            self.feed(END_OF_FRAME)
        with suppress(UnreadableResponseError, RecursionError):
            return self._build_response_with_strings()
        return {}

    @abstractmethod
    def _add_event(self, event: Body, name: bytes) -> None:
        """Add the data of one event. The method owns `event`, and may modify it."""

    @abstractmethod
    def _add_done_marker(self) -> None:
        """Handle `data: [DONE]`."""

    @abstractmethod
    def _build_response(self) -> Body:
        """Return the body that the provider would have sent without streaming."""

    def _is_fragment(self, event: Body, text: str) -> bool:
        """Whether `event` only appends `text` to one field, so that such events can be merged."""
        return False

    def _list_joined_strings(self) -> list[str]:
        """Return each value that arrived in fragments."""
        return list(map("".join, self._fragments.values()))

    def _has_complete_response(self) -> bool:
        return self.is_complete

    def _collect_fragment(self, path: FieldPath, text: str) -> None:
        """Record a string that continues the same field of an earlier event."""
        self._fragments[path].append(text)
        self._count_retained(text)

    def _collect_value(self, path: FieldPath, text: str) -> None:
        """Record a string that may be either a whole value or a fragment."""
        self._values[path].append(text)
        self._count_retained(text)

    def _collect_strings(self, strings: Iterable[str]) -> None:
        """Record whole values."""
        self._strings |= dict.fromkeys(filter(None, strings))

    def _count_retained(self, value: Any) -> None:
        if isinstance(value, str):
            self._parsed_bytes += len(value) + _STRING_OVERHEAD_BYTES
        else:
            self._parsed_bytes += len(encode_json(value)) * _PARSED_BYTES_PER_JSON_BYTE

    def _build_response_with_strings(self) -> Body:
        response = self._build_response()
        strings = self._strings | dict.fromkeys(filter(None, self._list_joined_strings()))
        for values in self._values.values():
            distinct_values = dict.fromkeys(values)
            strings |= distinct_values
            if len(distinct_values) > 1:
                strings["".join(values)] = None
        response.pop(STREAMED_STRINGS_KEY, None)  # if the provider sent one, `strings` has it
        if strings:
            for text in self._schema.list_response_strings(response):
                strings.pop(text, None)
        if strings:
            response[STREAMED_STRINGS_KEY] = list(strings)
        return response

    def _parse_lines(self, lines: list[bytes], remainder_bytes: int) -> None:
        first_error = None
        for line in lines:
            try:
                if line.startswith(b"data:"):
                    self._data_lines.append(line[5:])
                elif not line:
                    self._unparsed_bytes = remainder_bytes
                    self._dispatch_event()
                elif line.startswith(b"event: ") and line.count(b" ") == 1:
                    self._event_name = line[7:]
                else:
                    self._parse_field(line)
            except (BrokenStreamError, ProviderError) as error:
                first_error = first_error or error
        if first_error:
            raise first_error

    def _parse_field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(BOM_UTF8).partition(b":")
        if name == b"data":
            self._data_lines.append(value)
            return
        value = value.strip()
        if name == b"event":
            self._event_name = value
        if name in (b"event", b"id", b"retry"):
            if b" " not in value:
                return
        elif name.strip():
            raise BrokenStreamError("has a line that is not an SSE field")
        if value not in _KEEP_ALIVE_COMMENTS:
            self._collect_value((None, name), value.decode(errors="replace"))

    def _dispatch_event(self) -> None:
        data = b"\n".join(self._data_lines).strip()
        name, self._event_name = self._event_name, b""
        self._data_lines.clear()
        if data == b"[DONE]":
            self._add_done_marker()
        elif data or name == b"error":
            try:
                if not isinstance(event := decode_json(data), dict):
                    raise UnreadableResponseError
                self._add_event(event, name)
            except InputError, UnreadableResponseError, RecursionError, TypeError:
                # TypeError means an object in place of an index, or nesting too deep to encode.
                raise BrokenStreamError("has an unreadable event") from None


def encode_frames(events: Iterable[Body]) -> bytes:
    """Encode each event as an SSE frame, whose name is the event's `type` if it has one."""
    return b"".join(
        b"%sdata: %s\n\n"
        % (f"event: {event['type']}\n".encode() if "type" in event else b"", encode_json(event))
        for event in events
    )
