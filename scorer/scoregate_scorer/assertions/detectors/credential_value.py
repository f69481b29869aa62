"""Finds where the value after a credential's name starts and ends."""

import re
from typing import Literal, NamedTuple

MIN_PASSWORD_CHARS = 8
# Letters of scripts without spaces are left out, because the sentence continues with them.
_CHARACTER = "[!-~¡-ªµ¿-ӿ€]"
_INNER_QUOTE = '(?<=[A-Za-z0-9])"(?=[A-Za-z0-9])'  # bans read tool arguments unescaped
_QUOTED_VALUE = re.compile(
    rf"""[bru]? (?P<quote>\\?["'`]|[“”„‘«])
    (?P<value> (?: (?!(?P=quote)) (?:\\[!-~]|{_CHARACTER}) | {_INNER_QUOTE} )*+ )""",
    re.VERBOSE,
)
# An unquoted value ends at whitespace, or at the quote or markup that encloses it.
_VALUE_END = rf"""\\?["'`] (?![-!#$%&(*+=?@^_~]{{0,3}}[A-Za-z0-9]) | </[\w:.-]{{1,40}}> | <br
    | \*\*[.,;:!?)]{{0,3}}(?!{_CHARACTER})"""
_UNQUOTED_VALUE = re.compile(rf"(?:(?!{_VALUE_END}){_CHARACTER})*+", re.VERBOSE)
_PARAMETER_VALUE = re.compile(rf"(?:(?![&;]|\)\W|{_VALUE_END}){_CHARACTER})*+", re.VERBOSE)


class NamedValue(NamedTuple):
    start: int
    text: str
    # `string` is a literal in code, `variable` follows an upper-case `NAME=`, and `quotation` is
    # in backticks or typographic quotes.
    syntax: Literal["string", "variable", "quotation", "unquoted"]


def read_value(text: str, start: int, is_variable: bool, is_parameter: bool) -> NamedValue:
    """Read the value at index `start`. Its text is empty if there is none."""
    if match := _QUOTED_VALUE.match(text, start):
        is_string = match["quote"][-1] in "\"'"
        return NamedValue(
            match.start("value"), match["value"], "string" if is_string else "quotation"
        )
    match = (_PARAMETER_VALUE if is_parameter else _UNQUOTED_VALUE).match(text, start)
    value = strip_punctuation(match[0] if match else "")
    if is_variable:
        return NamedValue(start, value, "variable")
    stripped_value = strip_punctuation(value, ".,;:!?")
    is_too_short = len(stripped_value) < MIN_PASSWORD_CHARS
    return NamedValue(start, value if is_too_short else stripped_value, "unquoted")


def strip_punctuation(value: str, punctuation: str = ".,;") -> str:
    """Remove final `punctuation` and unmatched closing brackets, but not an ellipsis."""
    end = len(value.rstrip(punctuation + ")]}>"))
    if end == len(value) or value.startswith("...", end):
        return value
    for opening, closing in ("()", "[]", "{}", "<>"):
        open_count = value.count(opening, 0, end) - value.count(closing, 0, end)
        while open_count > 0 and (index := value.find(closing, end)) >= 0:
            end, open_count = index + 1, open_count - 1
    return value[:end]
