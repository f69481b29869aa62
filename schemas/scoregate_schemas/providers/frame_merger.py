"""Merges consecutive SSE frames that differ only in a fragment of text and its metadata.

Most frames of a stream repeat their predecessor around a new token. Skipping the repeated bytes
finds those tokens many times faster than parsing each frame. One frame with the joined tokens then
replaces them, so the assembler remains the only code that interprets an event.
"""

import re
import secrets
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import zip_longest

from scoregate_schemas.codec import Body, decode_json, encode_body, encode_json, filter_objects
from scoregate_schemas.errors import InputError
from scoregate_schemas.providers.response_strings import (
    DATA_URL_MARKER,
    ResponseSchema,
    compact_logprobs,
)

# Whether an event does nothing but append the given text to one field.
type FragmentPredicate = Callable[[Body, str], bool]

MAX_RUN_BYTES = 64 * 2**10
# It ends a frame. Frames whose lines end in a lone CR are not merged.
BLANK_LINE = re.compile(rb"\n\r?\n")

_FRAME = re.compile(rb"(?:event: [\w.]++\r?\n)?data: ?(\{[^\r\n]*+)\r?\n\r?\n")
_TEXT_KEYS = (
    *(b"content", b"refusal", b"reasoning", b"reasoning_content", b"arguments", b"delta"),
    *(b"text", b"thinking", b"partial_json"),
)
# These and the running usage counts change in each frame. An assembler keeps the last at most.
_REPLACED_KEYS = (b"obfuscation", b"sequence_number")
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
# Three levels of objects: the logprobs, a token, and one of its alternatives.
_LOGPROBS = rb'\{(?:[^{}"]|S|\{(?:[^{}"]|S|\{(?:[^{}"]|S)*+\})*+\})*+\}'.replace(b"S", _STRING)
# Anthropic puts a random number of spaces between the last two braces of each frame.
_PADDED_TAIL = re.compile(rb"\} *+(\}\r?\n\r?\n)")
_MAX_TEMPLATE_BYTES = 4096
# Limits the templates built for a stream with no repetition. Each long run restores one attempt.
_TEMPLATE_ATTEMPT_COUNT = 6
_LONG_RUN_FRAMES = 16
_LOOKAHEAD_BYTES = 16
_MARKER = secrets.token_hex(16)  # random, so that no other field can contain it


class FrameMerger:
    def __init__(self, schema: ResponseSchema) -> None:
        self._schema = schema
        self._template: _FrameTemplate | None = None
        self._remaining_attempts = _TEMPLATE_ATTEMPT_COUNT

    def continues_run(self, data: bytes) -> bool:
        """Whether `data` begins like the frames of the current run, and ends with such a frame."""
        return self._template is not None and self._template.matches_chunk(data)

    def merge_frames(self, data: bytes, start: int, is_fragment: FragmentPredicate) -> bytes:
        """Return an equivalent of `data`. A frame begins at `start`."""
        parts: list[bytes] = []
        copied_end = 0
        while self._template or self._remaining_attempts:
            if not (end := _find_frame_end(data, start)):
                break
            is_known = self._template and self._template.matches_frame(data, start, end)
            is_closing = parts and end == len(data)  # a run's successor rarely starts another
            if not (is_known or is_closing or _precedes_other_event(data, start, end)):
                self._replace_template(data[start:end], is_fragment)
            if (template := self._template) and template.starts_run(data, start, end):
                try:
                    frame, frame_count, end = template.merge_run(data, start)
                except InputError:
                    self._template = None
                else:
                    parts += data[copied_end:start], frame
                    copied_end = end
                    self._remaining_attempts += frame_count >= _LONG_RUN_FRAMES
            start = end
        return b"".join([*parts, data[copied_end:]]) if parts else data

    def _replace_template(self, frame: bytes, is_fragment: FragmentPredicate) -> None:
        if len(frame) > _MAX_TEMPLATE_BYTES:
            return
        pattern = _compile_variable_field(self._schema.running_count_keys)
        fields = [field for field in pattern.finditer(frame) if field[2] != b'""']
        if sum(field[1] in _TEXT_KEYS for field in fields) != 1:
            return
        self._template = None
        if self._remaining_attempts:
            self._remaining_attempts -= 1
            template = _FrameTemplate(frame, fields)
            if template.is_valid(is_fragment, self._schema.usage_key):
                self._template = template


class _FrameTemplate:
    """A frame as constant bytes around the values of `fields`, of which one is the text."""

    def __init__(self, frame: bytes, fields: list[re.Match[bytes]]) -> None:
        starts = [0, *(field.end(2) for field in fields)]
        ends = [*(field.start(2) for field in fields), len(frame)]
        self._constants = [frame[start:end] for start, end in zip(starts, ends, strict=True)]
        self._keys = [field[1] for field in fields]
        self._frame_end = b"\n\n" if frame.endswith(b"\n\n") else b"\n\r\n"
        if self._keys[-1] in _TEXT_KEYS and (tail := _PADDED_TAIL.fullmatch(self._constants[-1])):
            self._constants[-1:] = b"}", tail[1]  # the padding is a last value without a key
        self._head, self._tail = self._constants[0], self._constants[-1]

    def is_valid(self, is_fragment: FragmentPredicate, usage_key: str) -> bool:
        """Parse a frame with a marker for each value, to prove which field it belongs to."""
        markers = [f"{_MARKER}{index}" for index in range(len(self._keys))]
        if not (match := _FRAME.fullmatch(self._build_frame(list(map(encode_json, markers))))):
            return False
        try:
            event = decode_json(match[1])
        except InputError:
            return False
        text_marker = ""
        for key, marker in zip(self._keys, markers, strict=True):
            if key in _TEXT_KEYS:
                text_marker = marker
            elif _pop_metadata(event, key, usage_key) != marker:
                return False
        return is_fragment(event, text_marker)

    def matches_frame(self, data: bytes, start: int, end: int) -> bool:
        """Whether the frame from `start` to `end` begins and ends like the template."""
        return data.startswith(self._head, start) and data.endswith(self._tail, start, end)

    def matches_chunk(self, data: bytes) -> bool:
        """A closing frame can differ only between two values, by having a finish reason there."""
        return self.matches_frame(data, 0, len(data)) and (
            len(self._constants) == 2
            or self._constants[1] in data[data.rfind(self._frame_end, 0, -1) + 1 :]
        )

    def starts_run(self, data: bytes, start: int, end: int) -> bool:
        """Whether the frame from `start` to `end` matches, and the next one does too."""
        next_end = data.find(self._frame_end, end, start + MAX_RUN_BYTES) + len(self._frame_end)
        return self.matches_frame(data, start, end) and self.matches_frame(data, end, next_end)

    def merge_run(self, data: bytes, start: int) -> tuple[bytes, int, int]:
        """Return the merged frame, the number of frames in it, and their end in `data`.

        The run ends before a frame that differs from the template by more than its values. Raises
        `InputError` if that is the first, if a value is invalid, or if it may have a data URL.
        """
        items = self._pattern.split(data[start : start + MAX_RUN_BYTES])
        stride = len(self._constants)
        if items[-2] is None:
            del items[-stride:]
        columns = [items[offset::stride] for offset in range(1, stride)]
        frame_count = len(columns[0])
        # The pattern does not read the constants, so the frames are rebuilt and compared.
        frames = self._build_frames(columns)
        if not data.startswith(frames, start):
            *matching, _ = frames[: _count_equal_bytes(frames, data, start)].split(self._frame_end)
            frame_count, frames = len(matching), self._frame_end.join([*matching, b""])
            columns = [column[:frame_count] for column in columns]
        if not frame_count:
            raise InputError("the first frame differs from the template")
        values = list(map(_merge_column, self._keys, columns, strict=False))
        return self._build_frame(values), frame_count, start + len(frames)

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        """Captures a frame's values, or matches the rest of the data without capturing.

        It has only the lengths of the constants, so `re` has cached it for most streams of a model.
        """
        pattern = b".{%d}" % len(self._head)
        for key, constant in zip_longest(self._keys, self._constants[1:]):
            pattern += b"(%b).{%d}" % (_build_value_pattern(key, constant), len(constant))
        return re.compile(pattern + b"|.+", re.DOTALL)

    def _build_frame(self, values: list[bytes]) -> bytes:
        return b"".join(map(b"".join, zip_longest(self._constants, values, fillvalue=b"")))

    def _build_frames(self, columns: list[list[bytes]]) -> bytes:
        """Like `_build_frame` for each row of `columns`, but several times as fast."""
        frame_parts = [b""] * (2 * len(self._constants) - 1)
        frame_parts[::2] = self._constants
        parts = frame_parts * len(columns[0])
        for index, column in enumerate(columns):
            parts[2 * index + 1 :: len(frame_parts)] = column
        return b"".join(parts)


def _find_frame_end(data: bytes, start: int) -> int:
    """Return the index after the first blank line from `start` on, or 0 if there is none."""
    return match.end() if (match := BLANK_LINE.search(data, start)) else 0


def _precedes_other_event(data: bytes, start: int, end: int) -> bool:
    """Whether the frame from `start` to `end` has an event name that the next frame lacks."""
    if not (data.startswith(b"event:", start) and _find_frame_end(data, end)):
        return False
    return not data.startswith(data[start : data.index(b"\n", start) + 1], end)


def _count_equal_bytes(expected: bytes, data: bytes, start: int) -> int:
    """Return the length of the longest prefix of `expected` that `data` has at `start`."""
    view = memoryview(expected)
    return bisect_left(
        range(len(view)), True, key=lambda index: not data.startswith(view[: index + 1], start)
    )


@cache
def _compile_variable_field(count_keys: tuple[str, ...]) -> re.Pattern[bytes]:
    keys = b"|".join([*_TEXT_KEYS, b"logprobs", *_REPLACED_KEYS, *map(str.encode, count_keys)])
    return re.compile(
        rb'"(%b)": ?(%b|\d++|(?:(?<=logprobs":)|(?<=logprobs": ))%b)' % (keys, _STRING, _LOGPROBS)
    )


def _build_value_pattern(key: bytes | None, next_constant: bytes) -> bytes:
    if key is None:
        return b" *+"
    if key in _TEXT_KEYS:
        return _STRING
    if key == b"logprobs":  # `_LOGPROBS` would take longer than the parsing in `_merge_column`
        return rb"(?>[^\n]*(?=%b))" % re.escape(next_constant[:_LOOKAHEAD_BYTES])
    return rb'"[\w-]*+"' if key == b"obfuscation" else rb"0|[1-9]\d{0,15}+"


def _pop_metadata(event: Body, key: bytes, usage_key: str) -> object:
    """Remove and return the field `key`, from the one position where an assembler expects it."""
    parent: object = event if key in _REPLACED_KEYS else event.get(usage_key)
    if key == b"logprobs":
        parent = next(iter(filter_objects(event.get("choices"))), None)
    return parent.pop(key.decode(), None) if isinstance(parent, dict) else None


def _merge_column(key: bytes, values: Sequence[bytes]) -> bytes:
    """`values` match the pattern for `key`. Raises `InputError` unless each is one JSON value."""
    if key in _TEXT_KEYS:
        # A data URL is exempt from checks, so joining could exempt tokens that are not.
        if DATA_URL_MARKER in (text := "".join(decode_json(b"[%b]" % b",".join(values)))):
            raise InputError(f"the values for {key.decode()} may contain a data URL")
        return encode_json(text)
    if key != b"logprobs":
        return values[-1]
    # If each marker is an item of the outer array, no object spans two values.
    array = b"[%b]" % f',"{_MARKER}",'.encode().join([*values, b"{}"])
    items = decode_json(array)
    objects = filter_objects(items[:-1:2])
    if b"\r" in array or len(objects) != len(values) or items[1::2] != [_MARKER] * len(values):
        raise InputError("a frame's logprobs are not one object on one line")
    tokens = [token for item in objects for token in filter_objects(item.get("content"))]
    return encode_body({"content": compact_logprobs(tokens)})
