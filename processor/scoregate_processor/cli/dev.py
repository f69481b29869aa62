from pathlib import Path

import click

from scoregate_processor.cli.audit import db_option
from scoregate_processor.cli.options import (
    PORT_TYPE,
    add_default_policy_option,
    add_stream_mode_option,
    exit_on_interrupt,
)


@click.command("dev")
@click.option(
    "--policy",
    type=click.Path(path_type=Path),
    show_default="policy-config.yaml, else a sample",
    help="The policy file, or a directory of policies.",
)
@add_default_policy_option
@click.option(
    "--policy-header",
    metavar="NAME",
    show_default="x-scoregate-policy, with a directory",
    help="This request header names the policy.",
)
@click.option("--upstream", metavar="URL", show_default="a sample provider", help="Its base URL.")
@click.option("--port", type=PORT_TYPE, default=8080, help="The gateway's port.")
@add_stream_mode_option
@db_option
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep Kafka's topics here, to replay them after a restart.",
)
def command(
    policy: Path | None,
    default_policy: str | None,
    policy_header: str | None,
    upstream: str | None,
    port: int,
    stream_mode: str,
    db: str,
    data_dir: Path | None,
) -> None:
    """Run Kafka, a gateway, a worker and the audit sink, until Ctrl-C.

    \b
    Example:
      scoregate dev --upstream https://api.openai.com/v1
    """
    with exit_on_interrupt():
        from scoregate_processor.local.dev import run_dev_stack

        run_dev_stack(
            policy, default_policy, policy_header, upstream, port, stream_mode, db, data_dir
        )
