import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scoregate_processor.report.text import escape_unprintable, format_quantity
from scoregate_schemas.errors import InputError

if TYPE_CHECKING:
    from scoregate_scorer.policy_tests.runner import CaseResult

POLICY_FILE = "policy-config.yaml"


@click.group()
def command() -> None:
    """Lint and test a policy, with no Kafka.

    \b
    Example:
      scoregate policy lint && scoregate policy test
    """


@command.command("lint")
@click.option(
    "--file",
    "--policy",
    "file",
    type=click.Path(path_type=Path),
    default=POLICY_FILE,
    help="The policy file, or a directory of policies.",
)
@click.option("--strict", is_flag=True, help="Exit 2 on a warning too.")
@click.pass_context
def run_lint(ctx: click.Context, file: Path, strict: bool) -> None:
    """List a policy's errors, and the checks that cannot fail or cannot pass.

    Exits 2 if there is an error.

    \b
    Example:
      scoregate policy lint --file policy-config.yaml
    """
    from scoregate_scorer.lint.load import lint_policy
    from scoregate_scorer.policy_source import PolicySource, list_name_conflicts

    source, has_failed, names_by_path = PolicySource.from_path(file), False, {}
    for content, path in source.read_files():
        policy, findings = lint_policy(content, path)
        for finding in findings:
            click.secho(str(finding), fg="red" if finding.severity == "error" else "yellow")
        error_count = sum(finding.severity == "error" for finding in findings)
        counts = f"{format_quantity(error_count, 'error')}, "
        counts += format_quantity(len(findings) - error_count, "warning")
        fingerprint = f" (fingerprint {policy.fingerprint})" if policy and not error_count else ""
        click.echo(f"{path}: {counts}{fingerprint}")
        has_failed |= bool(error_count or (strict and findings))
        if policy and source.is_directory and "name" not in policy.pack.model_fields_set:
            click.secho(
                f"{path}: warning: no pack.name, so only the name 'unnamed' selects it", fg="yellow"
            )
            has_failed |= strict
        if policy:
            names_by_path[path] = policy.pack.name
    conflicts = list_name_conflicts(names_by_path)
    for conflict in conflicts:
        click.secho(f"{file}: error: {conflict}", fg="red")
    ctx.exit(2 if has_failed or conflicts else 0)


@command.command("test")
@click.option(
    "--pack-dir",
    "--policy",
    "pack_dir",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help=f"Holds {POLICY_FILE} and the tests directory, or is a directory of policies.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.pass_context
def run_tests(ctx: click.Context, pack_dir: Path, as_json: bool) -> None:
    """Score each test's answer, and compare the decision with the one it expects.

    Exits 2 if a test fails or its file is invalid. A policy's remote calls are really made.

    \b
    Example:
      scoregate policy test --pack-dir my-policy
    """
    from scoregate_scorer.policy_source import PolicySource

    run = _TestRun(as_json)
    if (pack_dir / POLICY_FILE).exists() or not pack_dir.is_dir():
        run.run_policy_tests(pack_dir / POLICY_FILE)
    else:
        run.run_directory_tests(pack_dir, PolicySource.from_path(pack_dir).list_paths())
    results, errors, skipped = run.results, run.errors, run.skipped
    failed_count = sum(not result.is_passed for result in results)
    is_ok = not (failed_count or errors)
    if as_json:
        summaries = [result.build_summary() for result in results]
        report = {"ok": is_ok, "results": summaries, "errors": errors, "skipped": skipped}
        click.echo(json.dumps(report, indent=2))
    else:
        counts = f"{len(results) - failed_count} passed, {failed_count} failed"
        counts += f", {format_quantity(len(errors), 'error')}"
        click.echo(f"{counts}, {len(skipped)} skipped" if skipped else counts)
    ctx.exit(0 if is_ok else 2)


@command.command("schema")
def print_schema() -> None:
    """Print the policy file's JSON Schema, for completion and checks in an editor.

    \b
    Example:
      scoregate policy schema > policy.schema.json
    """
    from scoregate_scorer.policy.schema import build_policy_schema

    click.echo(json.dumps(build_policy_schema(), indent=2))


@dataclass
class _TestRun:
    as_json: bool
    results: list[CaseResult] = field(default_factory=list)
    errors: list[dict[str, str]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def run_directory_tests(self, directory: Path, policy_paths: list[str]) -> None:
        """One invalid policy does not keep the others from being tested."""
        from scoregate_scorer.policy_tests.runner import get_tests_directory

        for path in map(Path, policy_paths):
            if not (tests_directory := get_tests_directory(path)).is_dir():
                self._skip_file(path, f"{tests_directory} does not exist")
                continue
            if not self.as_json:
                click.secho(escape_unprintable(str(path)), bold=True)
            try:
                self.run_policy_tests(path)
            except InputError as error:
                self._add_error(path, error)
        used_directories = set(map(get_tests_directory, map(Path, policy_paths)))
        for path in sorted(set(directory.glob("tests/[!.]*/")) - used_directories):
            self._add_error(path, InputError("no policy file has this directory's name"))
        if not (self.results or self.errors):
            raise InputError("no test found: no policy has a tests directory")

    def run_policy_tests(self, path: Path) -> None:
        from scoregate_scorer import Scorer, load_policy
        from scoregate_scorer.policy_tests.runner import (
            get_tests_directory,
            list_pack_files,
            run_case,
        )

        scorer = Scorer(load_policy(path, allow_unsupported=True, warn=_print_warning))
        pack_files = list_pack_files(get_tests_directory(path))
        for file in pack_files.skipped:
            self._skip_file(file, "not a .json or .yaml file")
        for file in pack_files.cases:
            try:
                self.results.append(run_case(scorer, file))
            except InputError as error:
                self._add_error(file, error)
            else:
                if not self.as_json:
                    _print_result(self.results[-1])

    def _skip_file(self, file: Path, cause: str) -> None:
        self.skipped.append(str(file))
        _print_warning(f"SKIPPED {file}: {cause}")

    def _add_error(self, file: Path, error: InputError) -> None:
        self.errors.append({"file": str(file), "error": str(error)})
        _print_warning(f"ERROR {file}: {error}")


def _print_warning(line: str) -> None:
    click.echo(escape_unprintable(line), err=True)


def _print_result(result: CaseResult) -> None:
    """Escape every line, so that a test's name cannot imitate another result."""
    from scoregate_scorer.policy_tests.explain import explain_failure

    if result.is_passed:
        click.echo(f"{click.style('ok', fg='green')}    {escape_unprintable(result.name)}")
        return
    title = escape_unprintable(f"{result.name} ({result.file})")
    click.echo(f"{click.style('FAIL', fg='red')}  {title}")
    for line in explain_failure(result):
        click.echo(f"      {escape_unprintable(line)}")
