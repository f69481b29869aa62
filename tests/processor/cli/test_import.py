import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from scoregate_processor.cli.root import main
from tests.support.events import VALID_ANSWER
from tests.support.importer import REQUEST, build_pair, encode_lines
from tests.test_manual import read_code_blocks


def run_import(*arguments, stdin=b""):
    command = main.get_command(None, "import")
    return CliRunner().invoke(command, list(map(str, arguments)), input=stdin)


def list_event_ids(result):
    return [json.loads(line)["event_id"] for line in result.stdout.splitlines()]


def test_files_and_stdin_are_read_in_order(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(encode_lines(build_pair("a"), b"{oops"))
    result = run_import(path, "-", stdin=encode_lines(b"oops", build_pair("b")))
    assert (result.exit_code, list_event_ids(result)) == (0, ["a", "b"])
    first_message, second_message, summary = result.stderr.splitlines()
    assert first_message.startswith(f"{path}, line 2: not JSON")
    assert second_message == "stdin, line 1: not a JSON object"
    assert summary == "Imported 2 events. Skipped 2 invalid lines."


@pytest.mark.parametrize(
    ("options", "records", "exit_code"),
    [
        ([], [], 2),
        ([], [b"oops"], 2),
        ([], [build_pair(response=None)], 2),
        (["--fail-on-invalid"], [build_pair(), b"oops"], 2),
        (["--fail-on-invalid"], [build_pair(), build_pair(response=None)], 0),
    ],
)
def test_exit_code(options, records, exit_code):
    assert run_import(*options, stdin=encode_lines(*records)).exit_code == exit_code


def test_an_unreadable_file_fails_the_command_after_the_others_are_imported(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(encode_lines(build_pair("a"))))
    result = run_import(path, "-", stdin=encode_lines(build_pair("b")))
    assert (result.exit_code, list_event_ids(result)) == (2, ["b"])
    assert result.stderr.startswith(f"{path}: the file is compressed")


def test_timezone_applies_to_a_local_time():
    stdin = encode_lines(build_pair(timestamp="2027-01-04 13:00:00"))
    result = run_import("--timezone", "Europe/Paris", stdin=stdin)
    assert json.loads(result.stdout)["created_at"] == "2027-01-04T12:00:00Z"
    assert "'Paris' is not a zone" in run_import("--timezone", "Paris", stdin=stdin).stderr


def test_getting_started_goes_from_a_log_and_thumbs_to_a_labelled_replay(tmp_path):
    def run_script(script):
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        return subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=env, text=True)

    report, calibrate, compare = read_code_blocks("docs/getting-started.md", "sh")[2:5]
    request = REQUEST | {"verdictan": {"context_documents": [VALID_ANSWER]}}
    answers = [VALID_ANSWER] * 30 + ["Your parcel sank, so you will get 90 pounds."] * 9 + [""]
    pairs = [build_pair(f"chatcmpl-{n}", text, request=request) for n, text in enumerate(answers)]
    sample = json.loads(read_code_blocks("docs/import.md", "json")[0])
    (tmp_path / "requests.jsonl").write_bytes(encode_lines(*pairs, sample | {"event_id": "e1"}))
    rows = [f"chatcmpl-{n},Thumbs {'up' if n < 30 else 'down'}" for n in range(len(answers))]
    (tmp_path / "thumbs.csv").write_text("\n".join(["Completion ID,Feedback", *rows]))

    assert "1 of 41" in run_script(f"scoregate init\n{report}")
    assert "chatcmpl-39" in (tmp_path / "first.html").read_text()

    starter = (tmp_path / "policy-config.yaml").read_text()
    candidate = tmp_path / "new.yaml"
    candidate.write_text(re.sub(r"# (thresholds:|  min_)", r"\1", starter))
    policy = yaml.safe_load(candidate.read_text())
    policy["policy"]["quality-scorer"] |= yaml.safe_load(run_script(calibrate))
    candidate.write_text(yaml.safe_dump(policy))
    labels = json.loads(run_script(f"{compare.strip()} --json"))["labels"]
    assert [
        (labels[side]["false_positives"], labels[side]["true_positives"])
        for side in ("baseline", "candidate")
    ] == [(0, 1), (0, 10)]
