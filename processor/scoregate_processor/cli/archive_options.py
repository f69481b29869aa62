"""The `--archive` option, and the check for its extra."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from scoregate_schemas.errors import InputError

if TYPE_CHECKING:
    from scoregate_processor.archive.store import Archive

archive_option = click.option(
    "--archive",
    "archive_url",
    metavar="URL",
    help="Use the archive in this directory, or at s3://BUCKET/PREFIX.",
)


def open_archive(url: str) -> Archive:
    if not all(map(find_spec, ("deltalake", "msgspec", "pyarrow"))):
        raise InputError("--archive needs the archive extra: pip install '.[archive]' in a clone")
    from scoregate_processor.archive.store import Archive

    return Archive(url)


def select_archive(url: str | None, rival_parameter: str = "db") -> Archive | None:
    """Return the archive, unless `rival_parameter` names the store to use.

    An option on the command line overrides a variable. Two of equal rank are an error.
    """
    context = click.get_current_context()
    archive_source, rival_source = map(
        context.get_parameter_source, ("archive_url", rival_parameter)
    )
    if url is None:
        return None
    if archive_source == rival_source:
        rival = next(p.opts[0] for p in context.command.params if p.name == rival_parameter)
        raise InputError(f"give either {rival} or --archive; both are set, or both their variables")
    return None if rival_source == ParameterSource.COMMANDLINE else open_archive(url)
