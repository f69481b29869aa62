"""Runs `replay` and `calibrate` in the test's process."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from scoregate_processor.cli.root import main


@pytest.fixture(autouse=True)
def list_state_files(tmp_path, monkeypatch):
    """Return a function that lists the files that replays have left on disk."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return lambda: [path for path in (tmp_path / "state").rglob("*") if path.is_file()]


@dataclass
class FileCommand:
    """A command line that reads files. Unpack it to get the arguments."""

    name: str
    policy: Path
    events: Path
    old_policy: Path | None = None
    options: tuple = ()

    def __iter__(self):
        against = ["--against", self.old_policy] if self.old_policy else []
        yield from [self.name, "--policy", self.policy, *against, "--file", self.events]
        yield from self.options


def write_events(path, events):
    path.write_bytes(b"\n".join(events) + b"\n")
    return path


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def invoke_json(*arguments):
    result = invoke_cli(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def get_counts(output):
    """Return the non-zero event counts in the output of `replay --json`."""
    keys = "changed", "unchanged", "no_baseline", "degraded"
    assert output["events"] == sum(output[key] for key in keys)
    return {key: output[key] for key in (*keys, "invalid") if output[key]}
