import os
import sys
from io import BufferedIOBase
from pathlib import Path

import click

from scoregate_processor.cli.options import add_policy_options


@click.command("score")
@add_policy_options
@click.option(
    "--concurrency",
    type=click.IntRange(1),
    # One `scoregate nli` would reject more calls, and the local score would be used.
    default=lambda: 4 if os.environ.get("VERDICTAN_NLI_ENDPOINT") else 16,
    show_default="16, or 4 with an NLI endpoint",
    help="Remote calls at once, to each endpoint.",
)
@click.argument("file", type=click.File("rb"), default="-")
def command(
    policy: Path, default_policy: str | None, concurrency: int, file: BufferedIOBase
) -> None:
    """Score events from a file, with no Kafka.

    FILE, or stdin, holds one event a line. Each gets one line with its decision, in order. An
    invalid event is reported on stderr, the rest are scored, and the exit code is 2.

    \b
    Example:
      scoregate score --policy policy-config.yaml events.jsonl | jq .reason_code
    """
    from scoregate_processor.runtime.progress import show_progress
    from scoregate_schemas.codec import encode_json
    from scoregate_schemas.event import InvalidEventError
    from scoregate_schemas.jsonl import read_lines
    from scoregate_scorer import Scorer, parse_policy
    from scoregate_scorer.policy_set import PolicySet, compile_policy_files
    from scoregate_scorer.policy_source import PolicySource

    def compile_file(content: bytes, path: str) -> Scorer:
        return Scorer(parse_policy(content, path, allow_unsupported=True), concurrency=concurrency)

    source = PolicySource.from_path(policy, default_policy)
    policies = PolicySet(source, compile_policy_files(source, source.read_files(), compile_file))
    has_invalid_event = False
    with show_progress("Scoring", is_hidden=sys.stdout.isatty()) as advance:
        for lines in read_lines(file):
            decisions = policies.build_decisions([(line, None) for _, line in lines])
            for (line_number, _), decision in zip(lines, decisions, strict=True):
                if isinstance(decision, InvalidEventError):
                    click.echo(f"line {line_number}: {decision}", err=True)
                    has_invalid_event = True
                else:
                    sys.stdout.buffer.write(encode_json(decision) + b"\n")
            sys.stdout.buffer.flush()
            advance(len(lines))
    sys.exit(2 if has_invalid_event else 0)
