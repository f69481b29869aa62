"""The rows of a label file, and the words in the names of its columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class ColumnNames(NamedTuple):
    """The values of `--id-column` and `--label-column`."""

    id_column: str | None = None
    label_column: str | None = None


class Row(NamedTuple):
    line_number: int
    cells: list[str]

    def get_cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def normalize_name(name: str) -> str:
    return "".join(split_words(name))


def find_named_columns(header: Sequence[str], name: str) -> list[int]:
    expected_name = normalize_name(name)
    return [index for index, cell in enumerate(header) if normalize_name(cell) == expected_name]
