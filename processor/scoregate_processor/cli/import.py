import sys
from datetime import tzinfo
from typing import cast

import click


def _parse_timezone(ctx: click.Context, param: click.Parameter, name: str | None) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    try:
        return None if name is None else ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise click.BadParameter(f"{name!r} is not a zone such as UTC or Europe/Paris.") from None


@click.command("import")
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "--timezone",
    metavar="ZONE",
    callback=_parse_timezone,
    help="The zone of timestamps that have no UTC offset, such as UTC or Europe/Paris.",
)
@click.option("--fail-on-invalid", is_flag=True, help="Exit 2 if any line is invalid.")
def command(files: tuple[str, ...], timezone: tzinfo | None, fail_on_invalid: bool) -> None:
    """Convert request logs to events, on stdout.

    Each line of FILES, or of stdin, is a JSON object: a `request` with its `response` and an
    optional `timestamp`, a LiteLLM logging payload, or a line of an OpenAI batch's input or output.
    Credentials and media are removed.

    An invalid line is reported on stderr and skipped. The exit code is 2 if no line yields an
    event, or if a file is not JSON Lines.

    \b
    Examples:
      scoregate import requests.jsonl > events.jsonl
      scoregate import batch-input.jsonl batch-output.jsonl | scoregate score
    """
    from io import BufferedIOBase

    from scoregate_processor.importer.converter import open_converter
    from scoregate_processor.runtime.progress import show_progress

    output = sys.stdout.buffer
    with (
        open_converter(timezone, lambda message: print(message, file=sys.stderr)) as converter,
        show_progress("Importing", is_hidden=sys.stdout.isatty()) as advance,
    ):
        for path in files or ("-",):
            name = "stdin" if path == "-" else click.format_filename(path)
            with click.open_file(path, "rb") as file:
                for events in converter.convert_file(name, cast(BufferedIOBase, file)):
                    output.write(b"\n".join([*events, b""]))
                    output.flush()
                    advance(len(events))
        for event in converter.convert_batches():
            output.write(event + b"\n")
        output.flush()
    click.echo(converter.format_summary(), err=True)
    is_failure = not converter.event_count or converter.unreadable_file_count
    sys.exit(2 if is_failure or (fail_on_invalid and converter.invalid_line_count) else 0)
