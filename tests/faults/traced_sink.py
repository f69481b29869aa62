"""Runs `scoregate` with a marker file for each call of the Delta engine that is in progress.

The first argument is the markers' path prefix, to which the operation and the table are added.
The calls themselves are unchanged.
"""

import sys
from pathlib import Path

from deltalake.table import TableOptimizer

from scoregate_processor.archive import appender
from scoregate_processor.cli import main


def trace_calls(function, marker_prefix):
    def call_function(target, *arguments, **options):
        table = target.table if isinstance(target, TableOptimizer) else target
        (marker_path := Path(f"{marker_prefix}.{Path(table.table_uri).name}")).touch()
        try:
            return function(target, *arguments, **options)
        finally:
            marker_path.unlink(missing_ok=True)

    return call_function


if __name__ == "__main__":
    prefix = sys.argv.pop(1)
    appender.write_deltalake = trace_calls(appender.write_deltalake, f"{prefix}.write")
    TableOptimizer.compact = trace_calls(TableOptimizer.compact, f"{prefix}.compaction")
    main()
