"""Finds the event files in a directory that `--file` names."""

import re
from pathlib import Path
from typing import NamedTuple, NoReturn

from scoregate_processor.report.text import format_ids, format_quantity
from scoregate_schemas.errors import InputError

# Log rotation appends a number or a date, as in events.jsonl.2.gz or events.jsonl-20270108.
_EVENT_FILE_SUFFIX = re.compile(r"\.(jsonl|ndjson|json)([.-]\d[\d_-]*)?(\.gz)?\Z", re.IGNORECASE)
_SUFFIX_DESCRIPTION = ".jsonl, .ndjson or .json, with or without .gz"


class DirectoryListing(NamedTuple):
    event_paths: list[Path]  # sorted
    notes: list[str]


def is_directory_argument(argument: str) -> bool:
    return argument != "-" and Path(argument).is_dir()


def list_event_files(directory: Path) -> DirectoryListing:
    """Search recursively, except in hidden directories and symbolic links to directories."""
    paths: list[Path] = []
    for parent, directory_names, file_names in directory.walk(on_error=_raise_listing_error):
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        paths += [parent / name for name in file_names if not name.startswith(".")]
    paths.sort()
    event_paths = [path for path in paths if _EVENT_FILE_SUFFIX.search(path.name)]
    if not event_paths:
        raise InputError(f"{directory} has no file whose name ends in {_SUFFIX_DESCRIPTION}")
    notes = []
    if other_paths := sorted({*paths} - {*event_paths}):
        names = format_ids([str(path.relative_to(directory)) for path in other_paths])
        notes.append(
            f"Not read: {format_quantity(len(other_paths), 'file')} in {directory} ({names}). "
            f"The name of an event file ends in {_SUFFIX_DESCRIPTION}."
        )
    return DirectoryListing(event_paths, notes)


def would_list_path(directory: Path, path: Path) -> bool:
    """Whether `list_event_files(directory)` would list a file that is created at `path`."""
    directory, path = directory.resolve(), path.resolve()
    return (
        path.is_relative_to(directory)
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and _EVENT_FILE_SUFFIX.search(path.name) is not None
    )


def _raise_listing_error(error: OSError) -> NoReturn:
    raise InputError(f"cannot list {error.filename}: {error.strerror}")
