"""Parses the text of a CSV or JSON Lines label file into rows."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from typing import NamedTuple

from scoregate_processor.labels.columns import (
    Columns,
    find_unnamed_columns,
    select_named_columns,
)
from scoregate_processor.labels.id_column import find_id_column
from scoregate_processor.labels.rows import ColumnNames, Row
from scoregate_processor.labels.values import is_label
from scoregate_schemas.codec import Body
from scoregate_schemas.decision import MAX_ID_CHARS
from scoregate_schemas.errors import InputError

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 20
_MAX_JSON_KEYS = 256  # each line becomes a row with a cell for every key


class LabelTable(NamedTuple):
    columns: Columns
    rows: list[Row]


def is_blank_or_comment(line: str) -> bool:
    return not line or line.isspace() or line.lstrip().startswith(("#", "//"))


def parse_json_lines(lines: Iterable[str], names: ColumnNames) -> LabelTable:
    indices_by_key: dict[str, int] = {}
    first_lines_by_keys: dict[tuple[str, ...], int] = {}
    rows = []
    for line_number, fields in _parse_objects(lines):
        if first_lines_by_keys.setdefault(tuple(fields), line_number) == line_number:
            for key in fields:
                indices_by_key.setdefault(key, len(indices_by_key))
            if len(indices_by_key) > _MAX_JSON_KEYS:
                raise InputError(f"the lines have more than {_MAX_JSON_KEYS} distinct keys")
        rows.append(Row(line_number, [_format_json_value(fields.get(k)) for k in indices_by_key]))
    keys = list(indices_by_key)
    id_index = find_id_column(keys, rows, names.id_column)
    if id_index is None:
        raise InputError(f"no line has the key {names.id_column or 'event_id or response_id'}")
    # All lines use one key, or a line with no human label would fall back to a machine's.
    columns = select_named_columns(keys, id_index, rows, names.label_column)
    for line_keys, line_number in first_lines_by_keys.items():
        if columns.label_name not in line_keys:
            raise InputError(
                f"line {line_number} lacks the key {columns.label_name!r}; "
                "write null for an event that has no label"
            )
    return LabelTable(columns, rows)


def parse_csv(text: str, names: ColumnNames) -> LabelTable:
    """The delimiter is the first under which the columns can be found."""
    csv.field_size_limit(max(len(text) + 2, csv.field_size_limit()))  # a cell may hold an answer
    for delimiter in _DELIMITERS:
        rows, unclosed_line_number = _read_rows(text, delimiter)
        if table := _find_table(rows, names):
            if unclosed_line_number:
                raise _build_quote_error(unclosed_line_number)
            _reject_merged_rows(table, delimiter)
            return table
    if unclosed_line_number:
        raise _build_quote_error(unclosed_line_number)
    if names.id_column is not None:
        raise InputError(f"no column is named {names.id_column!r}")
    raise InputError(
        "cannot find the columns; name them event_id (or response_id) and label, "
        "or give their names with --id-column and --label-column"
    )


def _parse_objects(lines: Iterable[str]) -> Iterator[tuple[int, Body]]:
    for line_number, line in enumerate(lines, 1):
        if is_blank_or_comment(line := line.lstrip("\ufeff")):
            continue
        try:
            fields = json.loads(line)  # unlike orjson, it reads the NaN that pandas leaves
        except ValueError, RecursionError:
            fields = None
        if not isinstance(fields, dict):
            raise InputError(f"line {line_number}: not a JSON object; write one object a line")
        yield line_number, fields


def _format_json_value(value: object) -> str:
    """Keep no more than an id or a label needs."""
    if isinstance(value, dict | list):
        return "{…}"
    return "" if value is None else str(value).strip()[:MAX_ID_CHARS]


def _read_rows(text: str, delimiter: str) -> tuple[list[Row], int | None]:
    """Return the non-empty rows, and the line of a row whose quote is never closed, if any."""
    # The appended blank line is parsed as an empty row unless an open quote consumes it.
    reader = csv.reader(StringIO(f"{text}\n\n"), delimiter=delimiter, skipinitialspace=True)
    rows, line_number = [], 1
    for cells in reader:
        rows.append(Row(line_number, [cell.strip().lstrip("\ufeff") for cell in cells]))
        line_number = reader.line_num + 1
    unclosed_line_number = rows[-1].line_number if rows[-1].cells else None
    return [row for row in rows if any(row.cells)], unclosed_line_number


def _find_table(rows: list[Row], names: ColumnNames) -> LabelTable | None:
    errors = []
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if not _has_several_cells(row):
            continue
        if (id_index := find_id_column(row.cells, rows[index + 1 :], names.id_column)) is not None:
            body = [other for other in rows[index + 1 :] if other.cells != row.cells]
            try:
                columns = select_named_columns(row.cells, id_index, body, names.label_column)
            except InputError as error:
                errors.append(error)  # the row may be part of the title, such as "ID,42"
            else:
                return LabelTable(columns, body)
    if errors:
        raise errors[0]
    body = list(filter(_has_several_cells, rows))
    unnamed_columns = find_unnamed_columns(body) if names == ColumnNames() else None
    return unnamed_columns and LabelTable(unnamed_columns, body)


def _has_several_cells(row: Row) -> bool:
    return sum(map(bool, row.cells)) > 1


def _reject_merged_rows(table: LabelTable, delimiter: str) -> None:
    """Two stray quotes turn the rows between them into one multi-line cell."""
    for row in table.rows:
        for cell in row.cells:
            for line in cell.split("\n")[1:]:
                cells = next(csv.reader([line], delimiter=delimiter))
                if _is_label_row(cells, table.columns):
                    raise _build_quote_error(row.line_number)


def _is_label_row(cells: Sequence[str], columns: Columns) -> bool:
    if len(cells) <= max(columns.id_index, columns.label_index):
        return False
    # A space in the id, or after the delimiter, suggests a line of prose such as "Well, no".
    label = cells[columns.label_index]
    return len(cells[columns.id_index].split()) == 1 and label == label.lstrip() and is_label(label)


def _build_quote_error(line_number: int) -> InputError:
    return InputError(
        f'line {line_number}: a cell starts with a quote (") that is not closed on its row, '
        "so it would hide the rows below; close or remove the quote"
    )
