"""Reads label files into a mapping from id to good or bad.

An id is an event id, or the provider's response id.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from scoregate_processor.labels.columns import Columns
from scoregate_processor.labels.id_column import is_id
from scoregate_processor.labels.rows import ColumnNames, Row
from scoregate_processor.labels.tables import (
    LabelTable,
    is_blank_or_comment,
    parse_csv,
    parse_json_lines,
)
from scoregate_processor.labels.values import LabelValue, parse_label_value
from scoregate_processor.report.text import escape_unprintable, format_quantity, unescape_formula
from scoregate_schemas.errors import InputError

_JSON_START_PATTERN = re.compile(r'\s*(?:\{|\[\s*(?:[{\["]|$))')  # not a title such as [Draft]
# Other text may be a prompt or a card number, which a message must not quote.
_QUOTABLE_LABEL_PATTERN = re.compile(r"[^\W\d]{1,16}|\S{1,4}")
_QUOTABLE_ID_PATTERN = re.compile(r"[!-~]{1,128}")
_MAX_LISTED_LINES = 5


class Label(NamedTuple):
    is_good: bool
    path: Path
    line_number: int


@dataclass
class Labels:
    by_event_id: dict[str, Label] = field(default_factory=dict)  # see `normalize_event_id`
    columns_by_path: dict[Path, Columns] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def format_id(self, event_id: str) -> str:
        if _QUOTABLE_ID_PATTERN.fullmatch(event_id):
            return repr(event_id)
        return f"the id on line {self.by_event_id[event_id].line_number}"


def read_labels(
    paths: Iterable[Path], label_column: str | None = None, id_column: str | None = None
) -> Labels:
    """Read all `paths`. A row with no label is skipped, and one with no id also gets a note."""
    labels = Labels()
    for path in paths:
        try:
            _add_table(labels, path, _read_table(path, ColumnNames(id_column, label_column)))
        except UnicodeDecodeError:
            raise InputError(f"{path}: the file is not UTF-8; save it as CSV UTF-8") from None
        except (InputError, csv.Error, OSError) as error:
            raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    return labels


def normalize_event_id(event_id: str) -> str:
    """Return `event_id` as it reads after an export to CSV."""
    return escape_unprintable(event_id).strip()


def _read_table(path: Path, names: ColumnNames) -> LabelTable:
    """JSON Lines are streamed, because each may be a whole event. `path` may be a pipe."""
    with path.open(encoding="utf-8-sig") as file:
        first_lines = [file.readline()]
        while first_lines[-1] and is_blank_or_comment(first_lines[-1]):
            first_lines.append(file.readline())
        if _JSON_START_PATTERN.match(first_lines[-1]):
            return parse_json_lines(chain(first_lines, file), names)
        return parse_csv("".join(first_lines) + file.read(), names)


def _add_table(labels: Labels, path: Path, table: LabelTable) -> None:
    columns, rows, skipped_line_numbers = table.columns, [], []
    for row in table.rows:
        if parse_label_value(row.get_cell(columns.label_index)) is LabelValue.MISSING:
            continue
        if is_id(row.get_cell(columns.id_index)):
            rows.append(row)
        else:
            skipped_line_numbers.append(row.line_number)
    if not rows:
        content = "both an id and a label" if skipped_line_numbers else "a label"
        raise InputError(f"no row has {content} in {columns.describe_columns()}")
    if skipped_line_numbers:
        labels.notes.append(_format_skipped_note(path, skipped_line_numbers))
    labels.columns_by_path[path] = columns
    for event_id, label in _parse_labels(path, rows, columns):
        first_label = labels.by_event_id.setdefault(event_id, label)
        if first_label.is_good != label.is_good:
            other_file = "" if first_label.path == path else f" of {first_label.path}"
            raise InputError(
                f"line {first_label.line_number}{other_file} and line {label.line_number} label "
                f"{labels.format_id(event_id)} as both good and bad, in "
                f"{columns.describe_columns()}; delete the row that no longer applies"
            )


def _format_skipped_note(path: Path, line_numbers: list[int]) -> str:
    lines = [f"line {number}" for number in line_numbers[:_MAX_LISTED_LINES]]
    lines += ["…"] if len(line_numbers) > len(lines) else []
    row_count = format_quantity(len(line_numbers), "row")
    return f"Left out: {row_count} of {path} with no id ({', '.join(lines)})."


def _parse_labels(path: Path, rows: list[Row], columns: Columns) -> Iterator[tuple[str, Label]]:
    seen_values = set[LabelValue]()
    for row in rows:
        cell, line = row.get_cell(columns.label_index), f"line {row.line_number}"
        if (value := parse_label_value(cell)) is None:
            quote = f" {cell!r}" if _QUOTABLE_LABEL_PATTERN.fullmatch(cell) else ""
            raise InputError(
                f"{line}: the label{quote} is neither good nor bad, in "
                f"{columns.describe_label_column()}; --label-column selects another"
            )
        seen_values.add(value)
        if {LabelValue.ZERO, LabelValue.MINUS_ONE} <= seen_values:
            raise InputError(f"{line}: the file has both 0 and -1; leave neutral labels empty")
        event_id = normalize_event_id(unescape_formula(row.get_cell(columns.id_index)))
        yield event_id, Label(_is_good(value, columns), path, row.line_number)


def _is_good(value: LabelValue, columns: Columns) -> bool:
    if value in (LabelValue.GOOD, LabelValue.BAD):
        return value is LabelValue.GOOD
    if columns.is_yes_good is None:
        raise InputError(
            "cannot tell whether yes, positive or 1 means good in the column "
            f"{columns.label_name!r}; rename it is_good or is_bad"
        )
    return (value is LabelValue.YES) == columns.is_yes_good
