import json
import subprocess
import sys

import click
import pytest

from scoregate_processor.cli import main
from tests.support.events import build_event, write_policy
from tests.support.stack import SCOREGATE

HEAVY = ("aiokafka", "aiohttp", "sqlalchemy", "prometheus_client", "jinja2", "rich", "lxml")


def list_commands(group=main, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from list_commands(command, (*path, name))


def test_invalid_line_is_reported_and_the_rest_are_scored_in_order(tmp_path):
    policy = write_policy(tmp_path / "p.yaml", min_output_chars=20)
    lines = [
        build_event("a"),
        b"",
        b"{oops",
        build_event("b", "No.", decide_by="2020-01-01T00:00:00Z"),
    ]
    env = {"SCOREGATE_POLICY": str(policy)}
    result = subprocess.run(
        [*SCOREGATE, "score"], input=b"\n".join(lines), capture_output=True, env=env
    )
    reasons = [json.loads(line)["reason_code"] for line in result.stdout.splitlines()]
    assert (result.returncode, reasons) == (2, ["ok", "quality.too_short"])
    assert result.stderr.startswith(b"line 3: not JSON")


@pytest.mark.parametrize("arguments", [["--help"], ["policy", "lint"], ["score"]])
def test_offline_commands_import_no_heavy_library(tmp_path, arguments):
    write_policy(tmp_path / "policy-config.yaml", benchmarks={"ragas_relevancy": True})
    command = [sys.executable, "-X", "importtime", *SCOREGATE[1:], *arguments]
    result = subprocess.run(
        command, input=build_event("a"), capture_output=True, cwd=tmp_path, check=True
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert "click" in imported
    assert not imported & set(HEAVY)


def test_every_command_has_an_example_and_every_option_a_variable():
    for path, command in list_commands():
        if not isinstance(command, click.Group):
            assert f"scoregate {' '.join(path)}" in command.help
        options = [option for option in command.params if isinstance(option, click.Option)]
        assert all(option.envvar.startswith("SCOREGATE_") for option in options)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_disk_is_a_message_and_no_traceback(tmp_path):
    command = [*SCOREGATE, "score", "--policy", write_policy(tmp_path / "p.yaml")]
    with open("/dev/full", "wb") as full:
        result = subprocess.run(
            command, input=build_event("a"), stdout=full, stderr=subprocess.PIPE
        )
    assert result.returncode == 1
    assert result.stderr == b"Error: [Errno 28] No space left on device\n"
