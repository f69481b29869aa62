import os
import shlex
from pathlib import Path

import click

from scoregate_schemas.errors import InputError


@click.command()
@click.argument(
    "output_directory",
    metavar="[DIR]",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
)
def command(output_directory: Path) -> None:
    """Write a commented starter policy, with tests.

    If any of its files exists already, nothing is written.

    \b
    Example:
      scoregate init my-policy
    """
    from importlib.resources import files

    starter = files("scoregate_scorer.policy_tests") / "starter"
    sources = {output_directory / "policy-config.yaml": starter / "policy-config.yaml"}
    sources |= {
        output_directory / "tests" / test.name: test for test in (starter / "tests").iterdir()
    }
    if existing := [path for path in sources if os.path.lexists(path)]:
        raise InputError(f"{existing[0]} exists, so nothing was written; name another directory")
    try:
        (output_directory / "tests").mkdir(parents=True, exist_ok=True)
        for path in sorted(sources):
            with path.open("xb") as file:
                file.write(sources[path].read_bytes())
            click.echo(path)
    except OSError as error:
        raise InputError(
            f"cannot write {error.filename or output_directory}: {error.strerror}"
        ) from None
    click.echo(
        f"Next: scoregate policy test --pack-dir {shlex.quote(str(output_directory))}", err=True
    )
