"""The root command group, and what all commands share: environment variables and exit codes."""

import atexit
import gc
import os
from importlib import import_module
from typing import Any

import click

from scoregate_schemas.errors import InputError, ScoregateError

# Each name is a module that defines `command`. The modules import their services inside the command
# function, so `--help` and the offline commands never load Kafka, HTTP or database libraries.
COMMANDS = (
    "init",
    "demo",
    "dev",
    "policy",
    "import",
    "score",
    "process",
    "gateway",
    "audit",
    "archive",
    "review",
    "replay",
    "calibrate",
    "publish",
    "tail",
    "broker",
    "nli",
)


class RootGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return _bind_environment_variables(import_module(f"{__package__}.{cmd_name}").command)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ScoregateError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except BrokenPipeError:
            raise  # click exits silently, as `| head` requires.
        except OSError as error:  # For example, a full disk.
            raise click.ClickException(str(error)) from None


def _bind_environment_variables(command: click.Command) -> click.Command:
    for option in command.params:
        if isinstance(option, click.Option):
            option.envvar = "SCOREGATE_" + option.opts[0].lstrip("-").replace("-", "_").upper()
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _bind_environment_variables(subcommand)
    return command


@click.group(
    cls=RootGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(package_name="scoregate")
def main() -> None:
    """Check finished LLM answers on Kafka, keep every decision, and replay history.

    Every option is also a variable: --topic-prefix is SCOREGATE_TOPIC_PREFIX.

    \b
    Example:
      scoregate demo
    """
    # We multiply no matrices, but numpy would start a busy-waiting thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Otherwise pydantic reads the metadata of every installed package, to look for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Imports and parsed JSON leave few cycles, but the default threshold collects constantly.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # The last collections would take a tenth of a short command's time.
