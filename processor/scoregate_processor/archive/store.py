"""Opens and queries the tables of one archive, in a directory or on S3."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, QueryBuilder, SessionConfig
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler

from scoregate_processor.archive.tables import EVENTS, SCHEMA_VERSION, TableSpec
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_schemas.errors import InputError, ScoregateError

_VERSION_PROPERTY = "scoregate.schemaVersion"
_MAX_ENGINE_BYTES = 256 * 2**20  # beyond it, sorts and aggregations use temporary files
_MAX_CONFLICT_COUNT = 10
_S3_OPTIONS = {"max_retries": "3", "retry_timeout": "10s"}  # the default retries for 3 minutes
_DENIAL = re.compile("<Code>(AccessDenied|InvalidAccessKeyId|SignatureDoesNotMatch)</Code>")
_MISSING_BUCKET = re.compile("NoSuchBucket|File not found: .*_delta_log/$")
_TERMINAL_MARKUP = re.compile(r"\x1b\[\d+m|↳")


class MissingTableError(InputError):
    pass


class ConflictError(TransientStoreError):
    """Another writer has changed what this commit was based on."""


class Archive:
    """Every method blocks, and raises `ScoregateError`. S3's settings are the `AWS_*` variables."""

    def __init__(self, url: str) -> None:
        self.is_local = not re.match(r"\w+:/|s3:", url, re.IGNORECASE)
        self.storage_options: dict[str, str] = {}
        self._files: DeltaStorageHandler | None = None
        if self.is_local and url:
            self.name = str(path := Path(url).expanduser().resolve())
            if path.is_file():
                raise InputError(f"--archive must be a directory, but {path} is a file")
        elif re.fullmatch(r"s3://[^/@?#]+(/[^/?#]+)*/?", url):
            self.name = url.rstrip("/")
            # The client refuses HTTP by default, even if its endpoint asks for it.
            is_http = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
            self.storage_options = _S3_OPTIONS | ({"allow_http": "true"} if is_http else {})
        else:  # not quoted, because it may hold a password
            raise InputError("--archive must be a directory or s3://BUCKET/PREFIX")

    def get_table_url(self, name: str) -> str:
        return f"{self.name}/{name}"

    def open_files(self) -> DeltaStorageHandler:
        """Return the archive's objects, by their relative paths. Use `translate_errors`."""
        self._files = self._files or DeltaStorageHandler(self.name, self.storage_options)
        return self._files

    def find_table(self, spec: TableSpec) -> DeltaTable | None:
        """Return a snapshot of the table, or None if it does not exist."""
        url = self.get_table_url(spec.name)
        if self.is_local and not Path(url).exists():
            return None
        with self.translate_errors():
            try:
                table = DeltaTable(url, storage_options=self.storage_options)
            except TableNotFoundError:
                return None
        self._validate_table(spec, table)
        return table

    def load_table(self, spec: TableSpec) -> DeltaTable:
        if table := self.find_table(spec):
            return table
        writer = "scoregate archive sink" + " --events" * (spec is EVENTS)
        raise MissingTableError(f"{self.name} has no table {spec.name}; `{writer}` writes it")

    def ensure_table(self, spec: TableSpec) -> DeltaTable:
        if table := self.find_table(spec):
            return table
        configuration = {
            _VERSION_PROPERTY: SCHEMA_VERSION,
            # The log outlives an erasure, so it must hold no id or text as a minimum or maximum.
            "delta.dataSkippingStatsColumns": ",".join(spec.time_columns),
            "delta.checkpointInterval": "10",  # loading a table reads each later commit
            "delta.targetFileSize": str(spec.target_file_bytes),
            "delta.deletedFileRetentionDuration": "interval 1 day",
            "delta.logRetentionDuration": "interval 2 days",
        }
        with suppress(ConflictError), self.translate_errors():
            DeltaTable.create(
                self.get_table_url(spec.name),
                spec.schema,
                mode="ignore",
                partition_by=["date"] if spec.date_source else None,
                configuration=configuration,
                storage_options=self.storage_options,
                raise_if_key_not_exists=False,
                # A retry would replace the table that another sink has just created.
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        return self.load_table(spec)

    def _validate_table(self, spec: TableSpec, table: DeltaTable) -> None:
        version = table.metadata().configuration.get(_VERSION_PROPERTY)
        url = self.get_table_url(spec.name)
        if version is None:
            raise ScoregateError(f"{url} is not a table of Scoregate")
        if version != SCHEMA_VERSION:
            raise ScoregateError(f"{url} has schema version {version}: upgrade Scoregate")

    def read_batches(
        self, sql: str, config: SessionConfig | None = None, **tables: DeltaTable
    ) -> Iterator[pa.RecordBatch]:
        """Run `sql`, in which each of `tables` has its keyword as its name."""
        with self.translate_errors():
            builder = QueryBuilder(config or build_session_config())
            for name, table in tables.items():
                builder.register(name, table)
            yield from map(pa.record_batch, builder.execute(sql))

    def read_rows(
        self, sql: str, config: SessionConfig | None = None, **tables: DeltaTable
    ) -> Iterator[tuple[Any, ...]]:
        for batch in self.read_batches(sql, config, **tables):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Wrap calls of the engine only: it raises the base class `Exception` for some failures."""
        try:
            yield
        except BaseException as error:
            if type(error).__name__ == "PanicException":  # no module exports the class
                raise ScoregateError(f"the Delta engine failed on {self.name}: {error}") from None
            if type(error) is not Exception and not isinstance(error, (DeltaError, OSError)):
                raise
            cause = " ".join(_TERMINAL_MARKUP.sub("", str(error)).split())
            error_type: type[ScoregateError] = TransientStoreError
            if denial := _DENIAL.search(cause):
                error_type, cause = ScoregateError, f"S3 refuses the credentials ({denial[1]})"
            elif not self.is_local and _MISSING_BUCKET.search(cause):
                error_type, cause = ScoregateError, "its bucket does not exist"
            elif isinstance(error, CommitFailedError):
                error_type = ConflictError
            raise error_type(f"cannot use the archive {self.name}: {cause}") from None


def retry_conflicts[T](attempt: Callable[[], T]) -> T:
    """`attempt` must start from a new snapshot each time."""
    for _ in range(_MAX_CONFLICT_COUNT):
        with suppress(ConflictError):
            return attempt()
    return attempt()


def build_session_config() -> SessionConfig:
    return SessionConfig().with_memory_limit(_MAX_ENGINE_BYTES)


def build_write_config(spec: TableSpec) -> SessionConfig:
    """A write handles the table's large columns, so it takes one batch at a time."""
    return build_session_config().with_batch_size(spec.batch_size).with_target_partitions(1)
