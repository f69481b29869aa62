"""Fails the commits that are in progress, and deletes the files that they and others have left.

A fence is a change of a table property. Every commit from an earlier snapshot conflicts with it.
"""

import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from deltalake import DeltaTable
from pyarrow.fs import FileSelector

from scoregate_processor.archive.store import Archive, retry_conflicts
from scoregate_processor.archive.tables import TableSpec

_PROPERTY = "scoregate.fence"
_DATA_FILE_PATTERN = "date=*/*.parquet*"  # a local file has a suffix until it is complete


def get_fence(table: DeltaTable) -> str | None:
    return table.metadata().configuration.get(_PROPERTY)


def commit_fence(archive: Archive, spec: TableSpec) -> DeltaTable:
    """Return the table as of the fence."""
    return retry_conflicts(partial(_attempt_fence, archive, spec))


def purge_files(archive: Archive, spec: TableSpec) -> None:
    """Delete every data file that is not in the table: replaced, or never committed.

    A vacuum without retention could delete a file that a sink is about to commit. Here, a listed
    file's commit either precedes the fence, or fails.
    """
    paths = _list_data_files(archive, spec)
    table = commit_fence(archive, spec)
    with archive.translate_errors():
        for path in paths - set(table.get_add_actions().column("path").to_pylist()):
            _delete_file(archive, f"{spec.name}/{path}")


def _attempt_fence(archive: Archive, spec: TableSpec) -> DeltaTable:
    table = archive.load_table(spec)
    with archive.translate_errors():
        properties = {_PROPERTY: secrets.token_hex(8)}
        table.alter.set_table_properties(properties, raise_if_not_exists=False)
    return archive.load_table(spec)


def _list_data_files(archive: Archive, spec: TableSpec) -> set[str]:
    with archive.translate_errors():
        if archive.is_local:  # the engine's listing hides incomplete files
            directory = Path(archive.get_table_url(spec.name))
            return {str(path.relative_to(directory)) for path in directory.glob(_DATA_FILE_PATTERN)}
        entries = archive.open_files().get_file_info_selector(FileSelector(spec.name, True, True))
    paths = (PurePosixPath(entry.path).relative_to(spec.name) for entry in entries)
    return {str(path) for path in paths if path.full_match(_DATA_FILE_PATTERN)}


def _delete_file(archive: Archive, path: str) -> None:
    with suppress(FileNotFoundError):
        if archive.is_local:
            Path(archive.name, path).unlink()
        else:
            archive.open_files().delete_file(path)
