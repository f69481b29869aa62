"""Recognises a text as SQL, and finds SQL statements in prose."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from scoregate_scorer.assertions.support.limits import WorkBudget
from scoregate_scorer.assertions.support.pattern_search import compile_pattern
from scoregate_scorer.assertions.support.scripts import HANGUL, UNSPACED_SCRIPTS

if TYPE_CHECKING:
    from scoregate_scorer.assertions.support.sql_parsing import Statement

StatementKind = Literal[
    "select", "insert", "update", "delete", "merge", "replace", "create", "alter", "drop",
    "truncate", "grant", "revoke", "begin", "commit", "rollback", "set", "use", "show", "describe",
    "call",
]  # fmt: skip

_MAX_PARSED_CHARS = 120_000  # over all attempts and dialects
_MAX_STATEMENT_CHARS = 20_000
_MAX_BARE_STATEMENT_CHARS = 1000
_MAX_TRIMMING_ATTEMPTS = 5

_ATTACHING_SCRIPTS = UNSPACED_SCRIPTS + HANGUL  # their prose touches a statement without a space
_FIRST_WORD = rf"(?i)\s*+(?:--|/\*|\(|(?:with|explain|{'|'.join(get_args(StatementKind))})\b)"
_ENGLISH_COMMAND = r"\s*+(?:Begin|Describe|Explain|Use) [A-Za-z]++\s*+"
_STATEMENT_START = rf"""(?ix) ``` (?P<language>\w{{0,20}}sql\w{{0,20}}) [ \t\r]*+\n
    | (?=[acdgimrstuw])  # the first letters below, to which the engine can skip
      (?<![^\W{_ATTACHING_SCRIPTS}])
      (?: select | with \s++ (?:recursive \s++)? \w++ (?:\s*+\([\w\s,]*+\))? \s++ as \s*+ \(
    | (?:insert|merge|replace) \s++ into | update \s++ [\w."`]++ (?:\s++\w++){{0,2}} \s++ set
    | delete \s++ from | (?:create|alter|drop|truncate) \s++ (?:or \s++ replace \s++ | unique \s++)?
      (?:table|view|index|database|schema)
    | (?-i:ALTER|CALL|CREATE|DELETE|DROP|GRANT|INSERT|REVOKE|TRUNCATE) ) (?:(?<=\()|\b)"""
_STRING = r"(?<!\w)'[^'\n]*+'"
# A statement ends at a semicolon, fence, blank line or end of a sentence that is not in a string.
_STATEMENT_END = r"```|\n\s*\n|[.?!:](?:\s|\Z)|[。，、！？：；（）「」]"
_ATTACHED_PROSE = rf"(?<=[A-Za-z0-9)'])[{_ATTACHING_SCRIPTS}]"
_EXTENTS = (
    rf"(?s)(?:{_STRING}|(?!{_STATEMENT_END}|{_ATTACHED_PROSE})[^;])*+;?",
    rf"(?s)(?:{_STRING}|(?!{_STATEMENT_END})[^;])*+;?",  # for a name that mixes scripts
)
# "Select items from stock" parses, but has none of these.
_CODE_INDICATOR = r"\A[A-Z]{4}|[*=<>_]|\w\(|;\Z"
# In a code block that is not itself quoted, `>` at the start of a line is an operator.
_CODE_BLOCK_OR_QUOTE_MARKER = r"(?m)^ *+(?:(```(?s:.*?)(?:```|\Z))|>[ >]*+)"


class EmbeddedSql(NamedTuple):
    statements: list[Statement]  # empty for a block that is marked as SQL but does not parse
    start: int
    end: int


def parse_whole_text(text: str, budget: WorkBudget | None = None) -> list[Statement]:
    """Return the statements, or an empty list unless all of `text` is SQL."""
    if not re.match(_FIRST_WORD, text) or re.fullmatch(_ENGLISH_COMMAND, text):
        return []
    from scoregate_scorer.assertions.support.sql_parsing import NotSqlError, parse_statements

    try:
        return parse_statements(text, budget or WorkBudget(_MAX_PARSED_CHARS, "SQL"))
    except NotSqlError:
        return []


def find_embedded_sql(text: str) -> list[EmbeddedSql]:
    budget = WorkBudget(_MAX_PARSED_CHARS, "SQL")
    # A statement that is the whole text needs no code indicator: a sentence starts with a capital.
    is_bare = len(text) < _MAX_BARE_STATEMENT_CHARS and text.lstrip()[:1].islower()
    is_bare = is_bare and bool(compile_pattern(_STATEMENT_START).match(text.lstrip()))
    if is_bare and (statements := parse_whole_text(text, budget)):
        return [EmbeddedSql(statements, 0, len(text))]
    return list(_scan_text(_blank_quote_markers(text), budget))


def _blank_quote_markers(text: str) -> str:
    """Replace the markers of Markdown block quotes with spaces, which keeps every offset."""
    if ">" not in text:
        return text
    return re.sub(_CODE_BLOCK_OR_QUOTE_MARKER, lambda m: m[0] if m[1] else " " * len(m[0]), text)


def _scan_text(text: str, budget: WorkBudget) -> Iterator[EmbeddedSql]:
    offset = 0
    while opening := compile_pattern(_STATEMENT_START).search(text, offset):
        start, offset = opening.span()
        budget.spend_units(5)
        if opening["language"]:
            start, offset = offset, _find_or_end(text, "```", offset)
            yield EmbeddedSql(parse_whole_text(text[start:offset], budget), start, offset)
        elif embedded := _parse_inline_sql(text, start, budget):
            offset = embedded.end
            yield embedded


def _parse_inline_sql(text: str, start: int, budget: WorkBudget) -> EmbeddedSql | None:
    window = text[start : start + _MAX_STATEMENT_CHARS]
    prefix = text[max(0, start - 200) : start].rstrip(" \r\n")
    if prefix.endswith(("`", '"')):
        window = window[: _find_or_end(window, "```" if prefix.endswith("```") else prefix[-1], 0)]
        if prefix.endswith("`") and (statements := parse_whole_text(window, budget)):
            return EmbeddedSql(statements, start, start + len(window))
    extents = [extent[0] for pattern in _EXTENTS if (extent := re.match(pattern, window))]
    may_be_english = not re.match(f"[{_ATTACHING_SCRIPTS}]", prefix[-1:])
    for candidate in dict.fromkeys(extents):
        budget.spend_units(len(candidate) // 20)
        statements, length = _parse_prefix(candidate.rstrip(), budget, may_be_english)
        if statements:
            return EmbeddedSql(statements, start, start + length)
    return None


def _parse_prefix(
    text: str, budget: WorkBudget, may_be_english: bool
) -> tuple[list[Statement], int]:
    """Return the statements with which a piece of prose starts, and their length."""
    from scoregate_scorer.assertions.support.sql_parsing import NotSqlError, parse_statements

    for _ in range(_MAX_TRIMMING_ATTEMPTS):
        if not text or (may_be_english and not re.search(_CODE_INDICATOR, text)):
            break
        try:
            return parse_statements(text, budget), len(text)
        except NotSqlError as error:
            parsed = text[: error.offset].rstrip()
            text = parsed if 0 < len(parsed) < len(text) else text.rpartition(" ")[0]
    return [], 0


def _find_or_end(text: str, delimiter: str, start: int) -> int:
    index = text.find(delimiter, start)
    return len(text) if index < 0 else index
