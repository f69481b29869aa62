"""Policies that pay for model calls, and replays that are interrupted."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.events import build_event, write_policy
from tests.support.models import MockModelServer
from tests.support.remote import RUBRIC
from tests.support.replay import FileCommand, get_counts, invoke_cli, invoke_json, write_events
from tests.support.stack import SCOREGATE, wait_until


@pytest.fixture
def models():
    with MockModelServer() as models:
        yield models


@pytest.fixture
def replay_command(tmp_path, models):
    old = write_policy(tmp_path / "old.yaml", min_output_chars=1)
    new = write_policy(
        tmp_path / "new.yaml", grader=models.grader.build_section(), assertions=[RUBRIC]
    )
    events = [build_event(f"e{n}", f"Confidential {n}. SCORE={int(n % 4 > 0)}") for n in range(60)]
    file = write_events(tmp_path / "events.jsonl", events + events[:10])
    return FileCommand("replay", new, file, old, ("--id", "pr/12"))


def start_replay(replay_command, models):
    """Return the process once it has graded a third of the events."""
    models.grader.delay_seconds = 0.05
    process = subprocess.Popen(
        [*SCOREGATE, *replay_command, "--concurrency", "2"], stderr=subprocess.PIPE
    )
    wait_until(lambda: len(models.grader.requests) > 20)
    return process


def test_calls_are_announced_bounded_and_skipped_for_duplicates(replay_command, models):
    models.grader.delay_seconds = 0.01
    result = invoke_cli(*replay_command, "--workers", "4", "--json")
    assert "up to 60 paid model calls, retries aside, 4 at a time" in result.stderr
    assert json.loads(result.stdout)["transitions"] == {"allow->block": 15}
    assert (len(models.grader.requests), models.grader.peak_active_count) == (60, 4)


def test_events_outside_the_selection_make_no_call(replay_command, models):
    events = [build_event(f"e{n}", f"{n}. SCORE=1", metadata={"shard": n % 4}) for n in range(20)]
    write_events(replay_command.events, events)
    result = invoke_cli(*replay_command, "--metadata", "shard=1")
    assert ("up to 5 paid model calls" in result.stderr, len(models.grader.requests)) == (True, 5)


@pytest.mark.parametrize(
    ("signal_number", "max_repeated_calls"), [(signal.SIGINT, 0), (signal.SIGKILL, 8)]
)
def test_interrupted_replay_resumes(
    replay_command, models, list_state_files, signal_number, max_repeated_calls
):
    with start_replay(replay_command, models) as process:
        process.send_signal(signal_number)
        assert b"Traceback" not in process.stderr.read()
    assert len(models.grader.requests) < 60
    assert list_state_files()
    for path in list_state_files():
        assert path.stat().st_mode & 0o077 == 0
        assert b"Confidential" not in path.read_bytes()

    other = write_policy(replay_command.policy.with_name("other.yaml"), min_output_chars=2)
    for options, name in [
        (["--policy", other], "policy"),
        (["--sample", "0.5"], "--sample"),
        (["--metadata", "a=b"], "--metadata"),
        (["--model", "m"], "--model"),
        (["--by", "model"], "--by"),
    ]:
        rejection = invoke_cli(*replay_command, *options)
        assert (rejection.exit_code, f"with another {name};" in rejection.stderr) == (2, True)

    models.grader.delay_seconds = 0
    labels_path = replay_command.events.with_name(
        "labels.csv"
    )  # labels may be new in a resumed replay
    labels_path.write_text("\n".join(f"e{n},bad" for n in range(60)))
    output = invoke_json(*replay_command, "--labels", labels_path)
    assert get_counts(output) == {"changed": 15, "unchanged": 45}
    assert output["labels"]["candidate"]["true_positives"] == 15
    assert 60 <= len(models.grader.requests) <= 60 + max_repeated_calls
    assert list_state_files() == []


def test_id_is_locked_while_running_and_expires_after_a_week(
    replay_command, models, list_state_files
):
    with start_replay(replay_command, models) as process:
        process.send_signal(signal.SIGSTOP)
        rejection = invoke_cli(*replay_command)
        process.kill()
    assert (rejection.exit_code, "is running" in rejection.stderr) == (2, True)
    assert list_state_files()
    for path in list_state_files():
        os.utime(path, (0, 0))
    invoke_json(*replay_command, "--id", "another", "--sample", "0.05")
    assert list_state_files() == []


def test_failed_calls_of_the_new_policy_count_against_the_gate(replay_command, models):
    models.grader.score, models.grader.first_statuses = 1, [400] * 6
    write_events(replay_command.events, [build_event(f"e{n}") for n in range(60)])
    result = invoke_cli(*replay_command, "--json", "--fail-on-change", "5%")
    output = json.loads(result.stdout)
    assert (output["changed"], output["degraded"], output["unchanged"]) == (0, 6, 54)
    assert (result.exit_code, "failed remote call" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("failed_call_count", "count_key"), [(80, "degraded"), (50, "no_baseline")]
)
def test_failed_calls_of_the_old_policy_count_against_the_gate(
    replay_command, models, failed_call_count, count_key
):
    models.grader.score, models.grader.first_statuses = 1, [400] * failed_call_count
    write_events(replay_command.events, [build_event(f"e{n}") for n in range(60)])
    write_policy(
        replay_command.old_policy, grader=models.grader.build_section(), assertions=[RUBRIC]
    )
    if count_key == "no_baseline":
        write_policy(replay_command.policy, min_output_chars=1)
    result = invoke_cli(*replay_command, "--json", "--fail-on-change", "5%")
    output = json.loads(result.stdout)
    assert (output["changed"], output["unchanged"] > 0, output[count_key] >= 30) == (0, True, True)
    assert (result.exit_code, "could not be compared" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("label", "gate"),
    [("good", ("--max-false-positive-rate", "5%")), ("bad", ("--min-true-positive-rate", "95%"))],
)
def test_failed_calls_are_in_no_rate_but_count_against_a_label_gate(
    replay_command, models, label, gate
):
    """The policy is right about every answer that it can grade."""
    models.grader.score, models.grader.first_statuses = int(label == "good"), [400] * 2
    write_events(replay_command.events, [build_event(f"e{n}", label=label) for n in range(20)])
    result = invoke_cli(*replay_command, "--json", "--labels", replay_command.events, *gate)
    labels = json.loads(result.stdout)["labels"]
    assert (labels[f"{label}_count"], labels["degraded"]) == (18, 2)
    assert (result.exit_code, "2 that could not be scored" in result.stderr) == (2, True)


def test_failed_judge_call_leaves_the_outcome_comparable(replay_command, models):
    models.judge.status = 400
    write_policy(replay_command.policy, min_output_chars=500, judge=models.judge.build_section())
    assert invoke_json(*replay_command)["changed"] == 60


@pytest.mark.parametrize("setting", [{"mode": "audit"}, {"severity": "warning"}])
def test_failed_call_of_a_non_gating_assertion_does_not_fail_the_gate(
    replay_command, models, setting
):
    models.grader.status = 400
    write_policy(
        replay_command.policy, grader=models.grader.build_section(), assertions=[RUBRIC | setting]
    )
    assert get_counts(invoke_json(*replay_command, "--fail-on-change", "0")) == {"unchanged": 60}


def test_missing_secret_is_rejected_before_any_call(replay_command, models):
    grader = models.grader.build_section(secret_key_ref={"env": "NO_SUCH_KEY"})
    write_policy(replay_command.policy, grader=grader, assertions=[RUBRIC])
    assert "NO_SUCH_KEY" in invoke_cli(*replay_command).stderr
    assert not models.grader.requests


def test_unwritable_state_directory_is_reported(replay_command, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(replay_command.policy))
    assert "set XDG_STATE_HOME" in invoke_cli(*replay_command).stderr
