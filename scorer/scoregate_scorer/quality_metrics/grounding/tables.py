"""Finds the cells of tables: in Markdown, and as programs print them."""

import re
from typing import NamedTuple

from scoregate_scorer.work_limit import enforce_work_limit

type Span = tuple[int, int]

_MARKDOWN_CELL = re.compile(r"[^|\n]+")
_LINE = re.compile(r"[^\n]+")
_NAME = r"[A-Za-z_][\w%#-]{0,40}+(?: [\w%#(][\w%#()-]{0,20}+){0,2}+"
_HEAD = rf'(?:{_NAME}|"[^"\n]{{1,60}}+")'
_SEPARATOR = r"[,;\t]| *\| *|  +"
# A header of short names, within the first lines. Prose has a space after a comma.
_PRINTED_HEADER = re.compile(
    rf"(?:[^\n]{{0,200}}\n){{0,2}}?[ \ufeff]?"
    rf"(?P<header>(?:{_HEAD}|(?=,))(?P<separator>{_SEPARATOR}){_HEAD}"
    rf"(?:(?:{_SEPARATOR}){_HEAD}){{0,40}}) *\r?\n(?:[-+=| ]{{3,}}\r?\n)?"
)
_PRINTED_CELLS = {
    mark: re.compile(rf'(?:"((?:[^"]|"")*+)"|([^{mark}]*+))(?:{mark}|\Z)') for mark in ",;\t|"
}
_PRINTED_ROW = re.compile(r'(?:(?<![^\n,;\t])"(?:[^"]|""){0,2000}+"|[^\r\n])++')
# Its comma separates no cells.
_PROSE_NUMBER = re.compile(r"[a-z] [$€£]?\d{1,3},\d{3}(?: [a-z]|\.\Z)")
_ALIGNED_CELL = re.compile(r"(\S++(?: \S++)*+)")


class Table(NamedTuple):
    start: int
    end: int
    heads: list[Span]
    rows: list[list[Span]]


def read_markdown_table(text: str, match: re.Match[str]) -> Table:
    lines = _LINE.finditer(text, match.start("rows"), match.end("rows"))
    rows = [_find_markdown_cells(text, line.start()) for line in lines]
    return Table(*match.span(), _find_markdown_cells(text, match.start()), rows)


def find_printed_table(text: str) -> Table | None:
    """Return the CSV, or the aligned columns, that `text` starts with."""
    if not (header := _PRINTED_HEADER.match(text)):
        return None
    pattern = _PRINTED_CELLS.get(header["separator"].strip(" "), _ALIGNED_CELL)
    heads, end = _find_printed_cells(text, pattern, *header.span("header")), header.end()
    rows = []
    for line in _PRINTED_ROW.finditer(text, end):
        cells = _find_printed_cells(text, pattern, *line.span())
        is_prose = (
            '"' not in line[0] and header["separator"] == "," and _PROSE_NUMBER.search(line[0])
        )
        if len(cells) != len(heads) or is_prose or text.count("\n", end, line.start()) > 1:
            break
        rows.append(cells)
        end = line.end()
    return Table(header.start("header"), end, heads, rows) if rows else None


def _find_markdown_cells(text: str, line_start: int) -> list[Span]:
    enforce_work_limit()
    line_end = text.find("\n", line_start) % (len(text) + 1)
    return [
        _strip_span(text, *cell.span())
        for cell in _MARKDOWN_CELL.finditer(text, line_start, line_end)
        if cell[0].strip() or (line_start < cell.start() and cell.end() < line_end)
    ]


def _find_printed_cells(text: str, pattern: re.Pattern[str], start: int, end: int) -> list[Span]:
    enforce_work_limit()
    cells = []
    for cell in pattern.finditer(text, start, end):
        cells.append(_strip_span(text, *cell.span(cell.lastindex or 0)))
        if cell.end() == end and cell.end(cell.lastindex or 0) + (cell.lastindex == 1) >= end:
            break  # no separator follows, and so no empty cell
    return cells


def _strip_span(text: str, start: int, end: int) -> Span:
    content = text[start:end].strip()
    start = text.index(content, start)
    return start, start + len(content)
