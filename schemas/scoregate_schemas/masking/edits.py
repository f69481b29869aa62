"""Converts the spans that a search found in one text to the edits that hide them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scoregate_schemas.codec import decode_json
from scoregate_schemas.errors import InputError, MaskError

_CODE_BLOCK = re.compile(r"^[ \t]*+```\w*+[ \t\r]*+\n((?:(?![ \t]*+```).*+\n)*+)", re.MULTILINE)
_LINE_OBJECT = re.compile(r"^[^{\n]*+(\{.*\})", re.MULTILINE)
_JSON_START = re.compile(r'\s*+[\[{"]')
_JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")|(?P<scalar>[\w.+-]++)|[^"\w.+-]++')
_JSON_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\u....|u....|.)", re.IGNORECASE)
# A field's number in JSON that is itself inside a JSON string.
_NESTED_NUMBER = re.compile(r'\\": ?(-?\d[\d.]{4,}+)(?=[,}])')
_OVERWRITTEN_RUN = re.compile(rb"[^\0]++")


class Edit(NamedTuple):
    """Overwrites as many characters as `text` has."""

    start: int
    text: str


def build_edits(text: str, spans: Iterable[Sequence[int]]) -> list[Edit]:
    """JSON stays valid, also within prose or a code block. Raises `MaskError`."""
    overlay = bytearray(len(text))
    for start, end in spans:
        overlay[start:end] = b"*" * (end - start)
    if b"*" not in overlay:
        return []
    for start, end in _find_json_spans(text, overlay):
        for token in _JSON_TOKEN.finditer(text, start, end):
            if overlay.find(b"*", *token.span()) >= 0:
                _keep_token_valid(overlay, token)
    return read_edits(overlay)


def read_edits(overlay: bytes | bytearray) -> list[Edit]:
    """`overlay` has one byte for each character of a text: its replacement, or zero to keep it."""
    return [Edit(run.start(), run[0].decode()) for run in _OVERWRITTEN_RUN.finditer(overlay)]


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """`edits` are in order, and do not overlap."""
    parts: list[str] = []
    end = 0
    for start, replacement in edits:
        parts += text[end:start], replacement
        end = start + len(replacement)
    return "".join([*parts, text[end:]])


def _find_json_spans(text: str, overlay: bytearray) -> Iterator[tuple[int, int]]:
    """Yield the spans of the JSON values that have something to mask. They may overlap."""
    candidates = [(0, len(text)), (max(0, text.find("{")), text.rfind("}") + 1)]
    candidates += [m.span(1) for p in (_CODE_BLOCK, _LINE_OBJECT) for m in p.finditer(text)]
    for start, end in dict.fromkeys(candidates):
        if overlay.find(b"*", start, end) >= 0 and _JSON_START.match(text, start):
            try:
                decode_json(text[start:end].encode())
            except InputError:
                continue
            yield start, end


def _keep_token_valid(overlay: bytearray, token: re.Match[str]) -> None:
    start, end = token.span()
    if token.lastgroup == "string":
        overlay[start] = overlay[end - 1] = 0
        for escape in _JSON_ESCAPE.finditer(token.string, start, end):
            if overlay.find(b"*", *escape.span()) >= 0:
                overlay[slice(*escape.span())] = b"*" * len(escape[0])
        for number in _NESTED_NUMBER.finditer(token.string, start, end):
            if overlay.find(b"*", *number.span(1)) >= 0:
                overlay[slice(*number.span(1))] = b'\\"%b\\"' % (b"*" * (len(number[1]) - 4))
    elif token.lastgroup != "scalar":
        overlay[start:end] = bytes(end - start)
    elif end - start > 1:  # a number becomes a string, as other digits would read as real data
        overlay[start:end] = b'"%b"' % (b"*" * (end - start - 2))
    else:
        raise MaskError("a JSON number of one digit cannot be masked")
