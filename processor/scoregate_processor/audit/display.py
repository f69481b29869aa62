"""Formats tables and JSON for a terminal. No I/O."""

import re
from collections.abc import Sequence
from typing import Any

import click
import orjson
from rich.cells import cell_len

from scoregate_processor.report.text import escape_unprintable
from scoregate_schemas.codec import encode_json

_COLORS = {
    **dict.fromkeys(["allow", "passed"], "green"),
    **dict.fromkeys(["block", "block (retry)", "failed", "error"], "red"),
    **dict.fromkeys(["fallback", "fallback (mask)"], "yellow"),
}
_MAX_COLUMN_WIDTH = 48  # a longer cell is shown whole, but does not widen its column
_NON_ASCII = re.compile(r"[\x7f-\uffff]")


def format_json(value: Any) -> str:
    """The result is valid JSON that `escape_unprintable` leaves unchanged."""
    try:
        text = encode_json(value).decode()
    except orjson.JSONEncodeError:
        return '"(nested too deeply to show)"'
    return text if text.isprintable() else _NON_ASCII.sub(_escape_if_unprintable, text)


def format_table(
    rows: Sequence[Sequence[str]], indent: str = "", max_width: int = _MAX_COLUMN_WIDTH
) -> list[str]:
    """Return lines with aligned columns. They hold colours, which `click.echo` drops in a pipe."""
    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [
        max((width for width in map(cell_len, column) if width <= max_width), default=0)
        for column in zip(*cells, strict=True)
    ]
    return [
        (indent + "  ".join(map(_pad_cell, row, widths, strict=True))).rstrip() for row in cells
    ]


def _escape_if_unprintable(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else f"\\u{ord(match[0]):04x}"


def _pad_cell(cell: str, width: int) -> str:
    styled_cell = click.style(cell, fg=_COLORS[cell]) if cell in _COLORS else cell
    return styled_cell + " " * (width - cell_len(cell))
