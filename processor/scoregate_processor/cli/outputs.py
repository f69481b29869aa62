"""Validates the paths of a command's output files."""

import os
from collections.abc import Iterable
from pathlib import Path

import click

OUTPUT_PATH = click.Path(path_type=Path, dir_okay=False, writable=True)


def validate_output_paths(outputs: Iterable[Path | None], inputs: Iterable[object]) -> None:
    """Call this before the work, which may take hours. Inputs that are not paths are ignored."""
    used_paths = {Path(path).resolve() for path in inputs if isinstance(path, str | Path)}
    for path in filter(None, outputs):
        if str(path) == "-":
            raise click.UsageError("name a file to write, not -: stdout is in use.")
        if path.resolve() in used_paths:
            raise click.UsageError(f"writing {path} would overwrite a file that this command uses.")
        if not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise click.UsageError(f"cannot write {path}: its directory is missing or read-only.")
        used_paths.add(path.resolve())
