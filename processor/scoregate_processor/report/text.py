"""Formats numbers, timestamps and user text for HTML pages, spreadsheets and terminals."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scoregate_schemas import PolicyStamp

MAX_LISTED_IDS = 5

# Control characters, line separators, bidirectional controls and lone surrogates.
_UNPRINTABLE_PATTERN = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# Leading apostrophes count too, so that a reader can always remove exactly one.
_FORMULA_START = re.compile(r"['\s]*[-=+@＝＋－＠]")


def escape_unprintable(text: str) -> str:
    """Replace each character that a terminal would interpret with its escape, such as `\\x1b`."""
    if text.isprintable():
        return text
    return _UNPRINTABLE_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_formula(cell: str) -> str:
    """A spreadsheet evaluates a cell that starts like a formula, unless an apostrophe precedes."""
    return f"'{cell}" if _FORMULA_START.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA_START.match(cell) else cell


def format_count(number: float) -> str:
    return f"{number:,.0f}"


def format_percentage(part: float, total: float = 1) -> str:
    """Format `part / total`. Only an exact 0 or 1 is shown as 0% or 100%."""
    if not total:
        return "–"
    percent = 100 * part / total
    if 0 < percent < 0.01:
        return "<0.01%"
    if 99.9 < percent < 100:
        return ">99.9%"
    return f"{percent:.{2 if 0 < percent < 1 else 1}f}".removesuffix(".0") + "%"


def format_timestamp(time: datetime, precision: str = "seconds") -> str:
    """Format `time` as ISO 8601, which `--since` accepts."""
    if 1 < time.year < 9999:  # converting the first or last year to UTC can overflow
        time = time.astimezone(UTC)
    return time.isoformat(timespec=precision).replace("+00:00", "Z")


def format_ids(identifiers: Sequence[str], format_id: Callable[[str], str] = repr) -> str:
    listed_ids = ", ".join(map(format_id, identifiers[:MAX_LISTED_IDS]))
    return listed_ids + (", …" if len(identifiers) > MAX_LISTED_IDS else "")


def format_policy(policy: PolicyStamp) -> str:
    """The block of an event that selects no served policy has no fingerprint."""
    if not policy.fingerprint:
        return f"{policy.name} (unknown)".lstrip()
    return f"{policy.name}@{policy.version}"


def format_quantity(number: int, noun: str) -> str:
    return f"{format_count(number)} {noun}{'' if number == 1 else 's'}"
