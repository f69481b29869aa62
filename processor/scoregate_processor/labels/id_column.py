"""Selects the column that holds event ids, or the provider's response ids."""

import re
from collections.abc import Sequence

from scoregate_processor.labels.rows import Row, find_named_columns, normalize_name
from scoregate_processor.labels.values import LabelValue, is_label, parse_label_value

# In order of preference. Survey tools give their own rows a `Response ID`, and analytics tools
# put the type of an event under `event`.
_ID_NAMES = (
    *("eventid", "completionid", "chatcmplid", "responseid", "requestid", "id"),
    *("messageid", "generationid", "answerid", "event"),
)
_QUALIFIER_PATTERN = re.compile(
    "^(?:scoregate|openai|anthropic|claude|gemini|litellm|provider|upstream|llm|ai|api|model"
    "|chat(?!cmpl))+(?!id$)"  # `Chat ID` and `Model ID` identify other things
)
_PARENTHESES_PATTERN = re.compile(r"\([^()]*\)")
_RESPONSE_ID_PATTERN = re.compile(r"(?:chatcmpl-|cmpl-|resp_|msg_)\S+")
_FOOTER_PATTERN = re.compile(r"(?:(?:grand |sub)?totals?|sum|count|average):?", re.IGNORECASE)
_SAMPLE_ROW_COUNT = 100


def is_id(cell: str) -> bool:
    """Whether `cell` is not empty, a placeholder such as `N/A`, or a footer such as `Total`."""
    return parse_label_value(cell) is not LabelValue.MISSING and not _FOOTER_PATTERN.fullmatch(cell)


def find_id_column(header: Sequence[str], rows: Sequence[Row], id_column: str | None) -> int | None:
    """Find the column named `id_column`, or else the best by its name and its values in `rows`."""
    if id_column is not None:
        return next(iter(find_named_columns(header, id_column)), None)
    sample = [row for row in rows[:_SAMPLE_ROW_COUNT] if row.cells != header]
    names = [_get_id_name(name) for name in header]
    # With no known name, a row of a file that has no header must not be taken for one.
    is_header = any(names) or not any(map(is_label, header))
    ranks = {}
    for index, name in enumerate(names):
        cells = [cell for row in sample if is_id(cell := row.get_cell(index))]
        has_response_ids = bool(cells) and all(map(_RESPONSE_ID_PATTERN.fullmatch, cells))
        has_row_numbers = all(cell.strip("#.").isdecimal() for cell in cells)
        if name or (has_response_ids and is_header and _is_name(header[index])):
            ranks[index] = (  # the lowest is the best
                not cells,
                name != "eventid",
                not has_response_ids,
                has_row_numbers,
                not name,
                _ID_NAMES.index(name) if name else 0,
            )
    return min(ranks, key=ranks.__getitem__, default=None)


def _get_id_name(name: str) -> str | None:
    """`OpenAI completion ID (required)` gives `completionid`."""
    id_name = _QUALIFIER_PATTERN.sub("", normalize_name(_PARENTHESES_PATTERN.sub("", name)))
    return id_name if id_name in _ID_NAMES else None


def _is_name(cell: str) -> bool:
    return bool(cell) and not _RESPONSE_ID_PATTERN.fullmatch(cell)
