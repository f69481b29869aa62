"""Queries one version of each table, so that a command's queries agree with each other."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from deltalake import DeltaTable

from scoregate_processor.archive.filters import quote_text
from scoregate_processor.archive.store import Archive, build_session_config
from scoregate_processor.archive.tables import TableSpec
from scoregate_processor.storage.errors import TransientStoreError

_MISSING_FILE = re.compile("not found|No such file|NoSuchKey", re.IGNORECASE)


class Snapshot:
    """It loads a table at its first use."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._tables: dict[str, DeltaTable] = {}

    def load_table(self, spec: TableSpec) -> DeltaTable:
        if spec.name not in self._tables:
            self._tables[spec.name] = self.archive.load_table(spec)
        return self._tables[spec.name]

    def read_rows(
        self, sql: str, *specs: TableSpec, batch_size: int | None = None
    ) -> Iterator[tuple[Any, ...]]:
        """Run `sql` on the tables of `specs`. A join keeps its left side in memory."""
        tables = {spec.name: self.load_table(spec) for spec in specs}
        config = build_session_config().with_batch_size(batch_size or specs[0].batch_size)
        config = config.with_target_partitions(1)
        config = config.set("datafusion.optimizer.join_reordering", False)
        try:
            yield from self.archive.read_rows(sql, config, **tables)
        except TransientStoreError as error:
            if not _MISSING_FILE.search(str(error)):
                raise
            raise TransientStoreError(
                f"a file was deleted while this command read the archive, as `audit prune` does. "
                f"Any output is incomplete, so run the command again ({error})"
            ) from None


def build_in_condition(column: str, values: Iterable[str]) -> str:
    literals = ", ".join(map(quote_text, values))
    return f"{column} IN ({literals})" if literals else "false"
