"""Single frames of a stream, as a gateway reads them to release a stream in parts."""

import re
from codecs import BOM_UTF8
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, Protocol

from scoregate_schemas.codec import Body, decode_json, encode_body
from scoregate_schemas.errors import InputError

FRAME_END = re.compile(rb"\n\r?\n|\r\r")
MAX_FRAME_END_BYTES = 3


class TextDelta(NamedTuple):
    """Text that a frame appends to one field of a choice, such as its answer or its reasoning."""

    choice_index: int
    field: Hashable
    text: str
    is_answer: bool = True  # and not reasoning


class StreamEnding(Protocol):
    """Ends a stream whose first frames the caller already has."""

    def add_frames(self, frames: bytes) -> None:
        """Record the next whole frames that the caller receives."""

    def build_events(self, fallback_response: Body) -> list[Body]:
        """Return events that add the fallback message, and mark the answer as filtered."""


def decode_frame(frame: bytes | bytearray) -> Body:
    """Return a frame's event, which is empty for a comment. Raises `InputError`."""
    lines = frame.removeprefix(BOM_UTF8).splitlines()
    data = b"\n".join([line[5:] for line in lines if line.startswith(b"data:")])
    event = decode_json(data) if data.strip() else {}
    if not isinstance(event, dict):
        raise InputError("a frame's data is not a JSON object")
    return event


def split_frames(frames: bytes) -> list[bytes]:
    """Each frame keeps its blank line."""
    ends = [match.end() for match in FRAME_END.finditer(frames)]
    return [frames[start:end] for start, end in pairwise([0, *ends, len(frames)]) if start < end]


def replace_frame_data(frame: bytes, event: Body) -> bytes:
    lines = frame.removeprefix(BOM_UTF8).splitlines()
    kept_lines = [line for line in lines if line and not line.startswith(b"data:")]
    return b"\n".join([*kept_lines, b"data: %b\n\n" % encode_body(event)])


def decode_frames(frames: bytes) -> Iterator[Body]:
    """Yield the events of whole frames, without comments and end markers."""
    for frame in FRAME_END.split(frames):
        with suppress(InputError):
            if event := decode_frame(frame):
                yield event
