"""Rewrites tables and JSON as labelled lines, so that each value stands beside what it is about."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from scoregate_schemas.exchange import unescape_json
from scoregate_scorer.quality_metrics.grounding.tables import (
    Span,
    Table,
    find_printed_table,
    read_markdown_table,
)
from scoregate_scorer.quality_metrics.language.model import FALSE_WORD, NULL_WORD
from scoregate_scorer.text.words import WordCache
from scoregate_scorer.work_limit import WorkLimitError, enforce_work_limit

_STRUCTURE = re.compile(
    r"^[^\n|]{0,200}\|.*+\n(?=[^\n|]*+\|)(?=[^\n-]*+-)[-|: \t]++\r?$"
    r"(?P<rows>(?:\n[^\n|]*+\|.*+)*+)"
    r"""|(?P<json>(?:\[\s{0,40})?\{\s{0,40}["'][^"'\n]{1,80}["']\s?:)""",
    re.MULTILINE,
)
_JSON_TOKEN = re.compile(
    r"""[\s,]*+(?:(?P<open>[{\[])|(?P<close>[}\]])"""
    r"""|(?:"(?P<string>(?:[^"\\]++|\\.)*+)"|'(?P<single>(?:[^'\\]++|\\.)*+)')(?P<key>\s?:)?"""
    r"|(?P<literal>[-+.\w]++))"
)
_KEY_WORD_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][A-Za-z])|_")
_ENUM_VALUE = re.compile(r"[A-Za-z]+(?:_[A-Za-z]+)+")
_LITERALS = {"true": "✓", "false": FALSE_WORD, "null": NULL_WORD, "none": FALSE_WORD}
_MARKS = str.maketrans(dict.fromkeys("✗✘❌", FALSE_WORD))
_MAX_LABEL_CHARS = 60
_MAX_DEPTH = 8
_MAX_FIELDS = 200_000
_key_labels = WordCache(lambda key: _KEY_WORD_BOUNDARY.sub(" ", unescape_json(key)).lower())


# An offset in the flat text, its span in the original, and whether both have the same characters.
type _Piece = tuple[int, Span, bool]


class _Line(NamedTuple):
    label: str
    label_start: int  # of the row or the key in the original text
    text: str
    span: Span


type _Structure = tuple[int, int, Iterator[_Line]]  # its start, and an offset that it reaches


class FlatText:
    """`text` has one line for each table cell and JSON field. All other text is unchanged."""

    def __init__(self, original: str) -> None:
        self.text = original
        self._field_bounds: list[int] = []  # the start and end of each rewritten part of `text`
        self._pieces: list[_Piece] = []
        table = find_printed_table(original)
        if table or ("|" in original and "-" in original) or "{" in original:
            self._flatten(original, table)
        self.has_fields = bool(self._field_bounds)

    def locate(self, start: int, end: int) -> Span:
        """Convert offsets in `text` to offsets in the original."""
        if not self._pieces:
            return start, end
        index = bisect_right(self._pieces, start, key=itemgetter(0)) - 1
        flat_start, span, is_verbatim = self._pieces[index]
        start = span[0] + (start - flat_start if is_verbatim else 0)
        index = bisect_right(self._pieces, end - 1, key=itemgetter(0)) - 1
        flat_start, span, is_verbatim = self._pieces[index]
        end = span[0] + end - flat_start if is_verbatim else span[1]
        return start, max(start + 1, end)

    def is_field(self, offset: int) -> bool:
        return bisect_right(self._field_bounds, offset) % 2 == 1

    def _flatten(self, original: str, first_table: Table | None) -> None:
        parts: list[str] = []
        offset = length = 0

        def append(text: str, span: Span, is_verbatim: bool) -> None:
            nonlocal length
            self._pieces.append((length, span, is_verbatim))
            parts.append(text)
            length += len(text)

        structure = (
            _list_table(original, first_table) if first_table else _find_structure(original, 0)
        )
        while structure:
            start, end, lines = structure
            append(original[offset:start], (offset, start), True)
            offset, flat_start = end, length
            for label, label_start, text, span in lines:
                enforce_work_limit()
                if len(parts) > 2 * _MAX_FIELDS:
                    raise WorkLimitError(
                        f"the quality metrics read at most {_MAX_FIELDS:,} JSON fields and cells"
                    )
                if label:
                    append(label, (label_start, span[1]), False)
                    append(text, span, text == original[span[0] : span[1]])
                offset = max(offset, span[1])
            append("\n", (offset - 1, offset), False)
            self._field_bounds += flat_start, length
            structure = _find_structure(original, offset)
        append(original[offset:], (offset, len(original)), True)
        self.text = "".join(parts)


def _find_structure(text: str, offset: int) -> _Structure | None:
    if not (match := _STRUCTURE.search(text, offset)):
        return None
    if match["json"]:
        return match.start(), match.end(), _list_json_lines(text, match)
    return _list_table(text, read_markdown_table(text, match))


def _list_table(text: str, table: Table) -> _Structure:
    return table.start, table.end, _list_table_lines(text, table)


def _list_table_lines(text: str, table: Table) -> Iterator[_Line]:
    """Label each cell with the first cell of its row and the head of its column."""
    heads = [text[a:b][:_MAX_LABEL_CHARS] for a, b in table.heads]
    heads = [_key_labels[head] if "_" in head else head for head in heads]
    for cells in table.rows:
        name = text[slice(*cells[0])][:_MAX_LABEL_CHARS] if cells else ""
        for index, (start, end) in enumerate(cells):
            head = heads[index] if index < len(heads) else ""
            if start < end:
                label = f"{name}, {head}" if index else head
                label, cell = f"\n- {label.replace(':', ' ')}: ", text[start:end].translate(_MARKS)
                cell = _LITERALS[cell.lower()] if cell.lower() in ("true", "false") else cell
                yield _Line(label, cells[0][0], cell, (start, end))


def _list_json_lines(text: str, match: re.Match[str]) -> Iterator[_Line]:
    """Indent each field under its parent's key. A record's first field heads its other fields."""
    offset, key, key_start = match.start(), "", 0
    parent_keys: list[str | None] = []  # None for an object, or the key of an array
    is_first_field = False
    while token := _JSON_TOKEN.match(text, offset):
        offset, kind = token.end(), token.lastgroup or ""
        if kind == "key":
            key = _key_labels[(token["string"] or token["single"] or "")[:_MAX_LABEL_CHARS]]
            key_start = token.start("string" if token["single"] is None else "single") - 1
            continue
        span = token.span(kind)
        indent = "  " * min(len(parent_keys), _MAX_DEPTH)
        if kind == "open":
            if key:
                is_empty = text.startswith(("]", "}"), offset)
                yield _Line(f"\n{indent}- {key}:", key_start, f" {FALSE_WORD}" * is_empty, span)
            is_first_field = bool(parent_keys) and parent_keys[-1] is not None
            parent_keys.append(key if token[kind] == "[" else None)
        elif kind == "close":
            parent_keys.pop()
            yield _Line("", offset, "", span)
            if not parent_keys:
                return
        else:
            value = token[kind]
            if "\\" in value:
                value = unescape_json(value)
            value = _LITERALS.get(value.lower(), value)
            if "_" in value and _ENUM_VALUE.fullmatch(value):
                value = value.replace("_", " ")
            label = f"{key}: " if key else ""
            yield _Line(
                f"\n{indent[is_first_field:]}- {label}", key_start if key else span[0], value, span
            )
            is_first_field = False
        key = ""
