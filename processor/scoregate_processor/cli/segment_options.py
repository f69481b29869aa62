"""The `--by` option, which `replay` and `audit stats` share."""

import click


def _parse_keys(
    context: click.Context, parameter: click.Parameter, options: tuple[str, ...]
) -> tuple[str, ...]:
    from scoregate_processor.storage.segments import parse_segment_keys

    return parse_segment_keys(options)


segment_keys_option = click.option(
    "--by",
    "segment_keys",
    metavar="KEYS",
    multiple=True,
    callback=_parse_keys,
    help="Group by response_model, model, policy or metadata.KEY. Comma-separated, or repeated.",
)
