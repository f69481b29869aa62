"""Merges a table's small files, and later deletes the files that this has replaced."""

from collections import defaultdict
from collections.abc import Collection
from datetime import date
from itertools import accumulate

from deltalake import DeltaTable

from scoregate_processor.archive.fence import get_fence, purge_files
from scoregate_processor.archive.store import Archive, build_write_config
from scoregate_processor.archive.tables import TableSpec
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_schemas.codec import get_utc_now

MIN_FILE_COUNT = 10


def plan_merge(file_sizes: Collection[int], target_bytes: int, is_growing: bool) -> int | None:
    """Return the size below which files are to be merged, or None if no merge is due.

    While a partition grows, a file is merged only with others that together are as large. A row's
    file therefore doubles with each rewrite, and a large file is not rewritten for a few rows.
    """
    sizes = sorted(size for size in file_sizes if size < target_bytes // 2)
    if not is_growing:
        return target_bytes if len(sizes) > 1 else None
    pairs = [*zip(sizes, accumulate(sizes), strict=True)][MIN_FILE_COUNT - 1 :]
    totals = [total for size, total in pairs if 2 * size <= total]
    return min(totals[-1] + 1, target_bytes) if totals else None


class Compactor:
    def __init__(self, archive: Archive, spec: TableSpec) -> None:
        self._archive = archive
        self._spec = spec
        # The engine merges only adjacent files, so some plans stay due however often they run.
        self._attempted_sizes: dict[date | None, list[int]] = {}

    def compact_files(self) -> int:
        """Return the number of files that were merged. Raise `ScoregateError`."""
        table, merged_count = self._archive.load_table(self._spec), 0
        today = get_utc_now().date()
        for day, sizes in self._group_file_sizes(table).items():
            is_growing = day is None or day >= today
            size_bytes = plan_merge(sizes, self._spec.target_file_bytes, is_growing)
            if size_bytes and sizes != self._attempted_sizes.get(day):
                merged_count += self._merge_files(table, day, size_bytes)
                self._attempted_sizes[day] = sizes
        return merged_count

    def vacuum_files(self) -> None:
        """The table's retention keeps files for queries that are running, and for open commits."""
        table = self._archive.load_table(self._spec)
        with self._archive.translate_errors():
            table.vacuum(dry_run=False, full=True)

    def _group_file_sizes(self, table: DeltaTable) -> dict[date | None, list[int]]:
        with self._archive.translate_errors():
            files = table.get_add_actions(flatten=True)
        sizes = files.column("size_bytes").to_pylist()
        if not self._spec.date_source or not sizes:
            return {None: sorted(sizes)}
        sizes_by_date = defaultdict[date | None, list[int]](list)
        for size, day in sorted(zip(sizes, files["partition.date"].to_pylist(), strict=True)):
            sizes_by_date[day].append(size)
        return sizes_by_date

    def _merge_files(self, table: DeltaTable, day: date | None, size_bytes: int) -> int:
        fence = get_fence(table)
        try:
            with self._archive.translate_errors():
                metrics = table.optimize.compact(
                    [("date", "=", day.isoformat())] if day else None,
                    size_bytes,
                    max_concurrent_tasks=1,
                    writer_properties=self._spec.build_writer_properties(),
                    session_config=build_write_config(self._spec),
                )
        except TransientStoreError:  # a conflict, or an input file that a purge has deleted
            # The uncommitted files may hold rows that a concurrent erasure has deleted.
            if get_fence(self._archive.load_table(self._spec)) != fence:
                purge_files(self._archive, self._spec)
            raise
        return int(metrics["numFilesRemoved"])
