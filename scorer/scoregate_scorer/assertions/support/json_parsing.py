"""Parses JSON strictly, and finds JSON values in prose."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from scoregate_schemas.codec import decode_json
from scoregate_schemas.errors import InputError
from scoregate_scorer.assertions.support.limits import WorkBudget
from scoregate_scorer.errors import CheckError

# A parsed object or array takes up to 250 bytes, however short its text is.
_MAX_CONTAINERS = 300_000
_MAX_SEARCH_UNITS = 30_000_000
_FIRST_WINDOW_CHARS = 512
_MAX_TOKEN_CHARS = 16  # an error this close to a window's end may be a token that the window cut

# An object with a JavaScript key or a comment is a malformed value, whose parts must be skipped.
_VALUE_START = re.compile(
    r"""(?x) [{\[] (?! (?<=".)"[\s,.)] )  # not a bracket that prose quotes
    (?: (?<=\{) \s*+ (?: ["“}] | (?:\w++|'[^'\n]{0,80}+')\ ?: | /[/*] )
      | (?<=\[) \s*+ (?: [][{"] | -?\d | true | false | null | //\  ) )"""
)
# The interval `[0, 1)` and the text `[3 items` are prose that only starts like an array.
_BRACKETED_PROSE = re.compile(r"\[[\d\s.,-]{0,40}+(?!true|false|null)(?:[^\W\d]|\))")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[][{}]|```|\n[ \t]*+\n(?=\w)')
_CITATION_OR_CHECKBOX = re.compile(r"\[(?:\d{1,3}|\[\d{1,3}\]| )\]")
# A list of numbers is a citation only after one of these words.
_CITED_LIST = re.compile(
    r"(?i)\b(?:see(?: also)?|cf\.|per|according to|sources?|references?) "
    r"\[\d{1,3}(?:, ?\d{1,3})++\]\Z"
)
_MAX_CITED_LIST_CHARS = 80
_WORD_CHARACTER = re.compile(r"[A-Za-z0-9_]")


class EmbeddedValue(NamedTuple):
    value: Any
    start: int
    end: int


def parse_json(text: str) -> Any:
    """Raise `orjson.JSONDecodeError` for invalid JSON, and `CheckError` past a limit."""
    if len(text) > _MAX_CONTAINERS and text.count("{") + text.count("[") > _MAX_CONTAINERS:
        raise CheckError(f"the JSON has more than {_MAX_CONTAINERS:,} opening brackets")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg:
            raise CheckError("the JSON is nested more than 1,024 deep") from None
        if "surrogate" not in error.msg:
            raise
        try:  # JSON allows an escaped lone surrogate, but orjson does not
            return decode_json(text.encode())
        except InputError:
            raise error from None


def find_embedded_values(text: str) -> Iterator[EmbeddedValue]:
    """Yield each outermost object or array. A part of a malformed value is not outermost."""
    budget, offset = WorkBudget(_MAX_SEARCH_UNITS, "JSON"), 0
    while opening := _VALUE_START.search(text, offset):
        start = opening.start()
        if embedded := _parse_value_at(text, start, budget):
            offset = embedded.end
            if not _is_prose_marker(text, embedded):
                yield embedded
        else:
            offset = _skip_malformed_value(text, start, budget)


def _parse_value_at(text: str, start: int, budget: WorkBudget) -> EmbeddedValue | None:
    """The window grows only as needed, which keeps a false start cheap."""
    window_chars = _FIRST_WINDOW_CHARS
    while True:
        window = text[start : start + window_chars]
        budget.spend_units(max(len(window), _FIRST_WINDOW_CHARS))
        try:
            return EmbeddedValue(parse_json(window), start, start + len(window.rstrip()))
        except orjson.JSONDecodeError as error:
            if "after document" in error.msg:
                window = window[: error.pos].rstrip()
                return EmbeddedValue(parse_json(window), start, start + len(window))
            # orjson sizes its memory for complete documents, so a run of `[` exhausts it.
            is_truncated = (
                "end of data" in error.msg
                or "memory" in error.msg
                or error.pos > window_chars - _MAX_TOKEN_CHARS
            )
            if not is_truncated or len(window) < window_chars:
                return None
        window_chars *= 4


def _skip_malformed_value(text: str, start: int, budget: WorkBudget) -> int:
    """Return the offset at which its brackets balance, its code block ends or prose resumes."""
    if _BRACKETED_PROSE.match(text, start):
        return start + 1
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        budget.spend_units(30)
        first_character = text[token.start()]
        depth += (first_character in "[{") - (first_character in "]}")
        if depth == 0 or first_character in "`\n":
            return token.end()
    return len(text)


def _is_prose_marker(text: str, embedded: EmbeddedValue) -> bool:
    """Return whether the value is a citation, as in `see [1]`, or a subscript, as in `rows[0]`."""
    start, end = embedded.start, embedded.end
    if isinstance(embedded.value, list) and start and _WORD_CHARACTER.match(text, start - 1):
        return not any(isinstance(item, dict | list) for item in embedded.value)
    if not _CITATION_OR_CHECKBOX.fullmatch(text, start, end):
        return bool(_CITED_LIST.search(text, max(0, end - _MAX_CITED_LIST_CHARS), end))
    before, after = text[max(0, start - 20) : start].strip(), text[end : end + 20].strip()
    is_code = before.endswith(("`", "```json")) and after.startswith("`")
    return bool(before or after) and not is_code
