"""Finds the label of a number: a keyword before it, in its column header or before its list."""

import re

from scoregate_scorer.assertions.detectors.keywords import find_header_label, find_inline_label
from scoregate_scorer.work_limit import enforce_work_limit

_CONTEXT_CHARS = 48
_MAX_LINE_CHARS = 2000  # a longer line is not a row, which keeps the time linear
# An abbreviation such as "Tel." ends no sentence.
_SENTENCE_END = re.compile(r"[.!?,;。](?:(?<=。)|(?:(?<=[^\W\d]{4}[.!?])|(?<=\d.))\s)")
# It reads backwards: a separator with at most a name or a note, then a long number.
_REVERSED_LIST_ITEM = re.compile(r"(?:(?!\s[.!?]|\n\n)[^\d|。]){1,24}+\d(?:[ ().-]{0,2}+\d){8,21}")
_LIST_LINE = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s|\s\s|[\W\d]*\Z")
_CELL_DELIMITERS = "|\t;,"
_QUOTED_CELL = re.compile(r'"[^"]*"?')
_INTRODUCTION = re.compile(r"\D*[:.]")  # a sentence before a table, which may contain a comma
_ALPHANUMERIC = re.compile(r"[^\W_]")


class LabelFinder:
    """Caches the results for one text, so that a long list or table is traversed once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._labels: dict[int, str | None] = {}
        self._headers: dict[tuple[int, str], str] = {}

    def find_label(self, start: int) -> str | None:
        """Return the label of the number at index `start`, or None if it has none."""
        item_starts = []
        while start not in self._labels:
            enforce_work_limit()
            context = self._text[max(0, start - _CONTEXT_CHARS) : start]
            label = self._find_own_label(start, context)
            if not label and (previous_item := _REVERSED_LIST_ITEM.match(context[::-1])):
                item_starts.append(start)
                start -= previous_item.end()
            else:
                self._labels[start] = label
        label = self._labels[start]
        if item_starts and label == "reference":  # it names one number, not the following ones
            label = None
        self._labels.update(dict.fromkeys(item_starts, label))
        return label

    def _find_own_label(self, start: int, context: str) -> str | None:
        label = find_inline_label(_SENTENCE_END.split(context)[-1])
        line_start = self._find_line_start(start)
        if not line_start:
            return label
        line = self._text[line_start : start + _MAX_LINE_CHARS].partition("\n")[0]
        if delimiter := next(filter(line.__contains__, _CELL_DELIMITERS), ""):
            cells = _split_row(line[: start - line_start], delimiter)
            if header := self._find_header(line_start, line, delimiter):
                header_cells = _split_row(header, delimiter)[: len(cells)]
                column_label = find_header_label(header_cells[-1])
                if column_label == "reference" and _ALPHANUMERIC.search(cells[-1]):
                    column_label = None
                label = find_inline_label(cells[-1][-_CONTEXT_CHARS:]) or column_label or label
        if not label and _LIST_LINE.match(line):
            label = find_header_label(self._find_header(line_start, line, ""))
            return None if label == "reference" else label
        return label

    def _find_line_start(self, index: int) -> int:
        """Return 0 for the first line, and for one that exceeds `_MAX_LINE_CHARS`."""
        return self._text.rfind("\n", max(0, index - _MAX_LINE_CHARS), index) + 1

    def _find_header(self, line_start: int, line: str, delimiter: str) -> str:
        """Return a table's first row, or without a `delimiter` the line before a list, or ""."""
        cell_count = len(_split_row(line, delimiter)) if delimiter else 0
        header, keys = "", []
        while line_start > 0 and (line_start, delimiter) not in self._headers:
            enforce_work_limit()
            keys.append((line_start, delimiter))
            line_end, line_start = line_start - 1, self._find_line_start(line_start - 1)
            line = self._text[max(line_start, line_end - _MAX_LINE_CHARS) : line_end]
            if not delimiter:
                if not _LIST_LINE.match(line):
                    header = line
                    break
            elif len(_split_row(line, delimiter)) != cell_count or _INTRODUCTION.fullmatch(line):
                keys.pop()  # the first row is the header of the others, and has none itself
                break
            else:
                header = line
        else:
            header = self._headers.get((line_start, delimiter), header)
        self._headers.update(dict.fromkeys(keys, header))
        return header


def _split_row(row: str, delimiter: str) -> list[str]:
    if '"' in row and delimiter != "|":
        row = _QUOTED_CELL.sub(lambda cell: cell[0].replace(delimiter, " "), row)
    return row.split(delimiter)
