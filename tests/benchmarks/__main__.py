"""Compares Scoregate with peers and baselines on a local Kafka. See docs/performance.md.

\b
Example:
  python -m tests.benchmarks worker gateway --quick
"""

import os
import platform
import tempfile
import time
from importlib import import_module
from pathlib import Path

import click

from tests.benchmarks import tables
from tests.benchmarks.harness import BENCHMARK_DIRECTORY, BenchmarkHarness, print_progress

PARTS = (
    *("worker", "tenants", "scaling", "library", "commands"),
    *("gateway", "latency", "streams", "apis"),
)
PAGE_PATH = BENCHMARK_DIRECTORY.parents[1] / "docs/performance.md"


def describe_conditions(is_quick, data_directory):
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    size = "`--quick`" if is_quick else "full"
    texts = "from `--data`" if data_directory else "generated"
    return tables.Row("run", ("Latest", machine, f"{os.getloadavg()[0]:.1f}", size, texts))


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--quick", "is_quick", is_flag=True, help="Run one short round instead of three.")
@click.option(
    "--peers/--no-peers", "includes_peers", default=True, help="Install and measure the peers."
)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Read the texts from this directory's JSON Lines files, with query, context and answer.",
)
@click.option(
    "--write", "should_write", is_flag=True, help="Update the tables and the plot in docs/."
)
def main(parts, is_quick, includes_peers, data_directory, should_write):
    rows = [describe_conditions(is_quick, data_directory)]
    with (
        tempfile.TemporaryDirectory() as directory,
        BenchmarkHarness(Path(directory), is_quick, data_directory, includes_peers) as harness,
    ):
        for part in parts or PARTS:
            print_progress(f"{part}:")
            start_time = time.monotonic()
            for row in import_module(f"tests.benchmarks.{part}").run_benchmark(harness):
                rows.append(row)
                print_progress(tables.format_row(row.cells))
            print_progress(f"{part} took {time.monotonic() - start_time:.0f} s\n")
            if should_write:
                PAGE_PATH.write_text(tables.update_tables(PAGE_PATH.read_text(), rows))
                for name, image in harness.images.items():
                    (PAGE_PATH.parent / "images" / name).write_text(image)
    if should_write and includes_peers and not parts:  # remove the rows that no part reports
        PAGE_PATH.write_text(
            tables.update_tables(PAGE_PATH.read_text(), rows, keeps_other_rows=False)
        )
    print(
        "\n".join(filter(None, (tables.format_table(name, rows) for name in tables.TABLE_HEADERS)))
    )


if __name__ == "__main__":
    main()
