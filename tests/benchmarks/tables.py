"""The rows that the benchmarks report, and their Markdown tables."""

import re
from typing import NamedTuple

TABLE_HEADERS = {
    "run": ("Run", "Machine", "Load average before", "Size", "Texts"),
    "targets": ("Measure", "Scoregate", "Compared with", "Result", "Target", "Met"),
    "others": ("Measure", "Result"),
    "streams": (
        "Stream",
        "Prefixes",
        "Kafka bytes",
        "Worker CPU, rules",
        "Worker CPU, faithfulness",
    ),
    "apis": ("API", "Added p50", "Gateway CPU", "Latency within 10% of `chat`"),
    "sizing": ("Estimate", "1,000 answers per second", "100,000 answers per second"),
}


class Row(NamedTuple):
    table: str
    cells: tuple[str, ...]


def format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def build_target_row(
    measure, scoregate_value, comparison, result, *, maximum=None, minimum=None, unit="x"
):
    is_met = result <= maximum if minimum is None else result >= minimum
    bound = f"≤ {maximum}" if minimum is None else f"≥ {minimum}"
    cells = (
        measure,
        scoregate_value,
        comparison,
        format_number(result) + unit,
        bound + unit,
        "yes" if is_met else "**no**",
    )
    return Row("targets", cells)


def build_result_row(measure, result):
    return Row("others", (measure, result))


def build_sizing_row(estimate, format_at_rate):
    return Row("sizing", (estimate, format_at_rate(1_000), format_at_rate(100_000)))


def format_row(cells):
    return f"| {' | '.join(cells)} |"


def format_table(name, rows, existing_table=""):
    """Merge `rows` into `existing_table`. A row replaces the one with the same first cell."""
    lines = [
        *existing_table.splitlines()[2:],
        *(format_row(row.cells) for row in rows if row.table == name),
    ]
    lines_by_measure = {line.split("|")[1]: line for line in lines}
    header = [format_row(TABLE_HEADERS[name]), "|---" * len(TABLE_HEADERS[name]) + "|"]
    return "\n".join([*header, *lines_by_measure.values()]) + "\n" if lines_by_measure else ""


def update_tables(page, rows, *, keeps_other_rows=True):
    """Return `page` with `rows` merged into the tables between `<!-- NAME -->` markers."""
    pattern = rf"(<!-- ({'|'.join(TABLE_HEADERS)}) -->\n)(.*?)(?=<!-- end -->)"
    return re.sub(
        pattern,
        lambda match: match[1] + format_table(match[2], rows, match[3] if keeps_other_rows else ""),
        page,
        flags=re.DOTALL,
    )
