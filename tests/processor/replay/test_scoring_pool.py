import os
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from scoregate_processor.replay import scoring_pool
from scoregate_processor.replay.event_source import RawEvent
from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.replay import FileCommand, get_counts, invoke_cli, invoke_json, write_events
from tests.support.shop import build_shop_event
from tests.support.stack import SCOREGATE, wait_until

CHECKS = """
def is_nonempty(text, context):
    return bool(text)
"""
EXPECTED_COUNTS = {"changed": 500, "unchanged": 1500, "invalid": 1}


def exit_child(config):
    os._exit(9)


@pytest.fixture
def replay_command(tmp_path, monkeypatch):
    """A replay that starts two children after its first batch."""
    monkeypatch.setattr(scoring_pool, "_IN_PROCESS_SECONDS", 0)
    events = [build_event(f"e{n}", VALID_ANSWER if n % 4 else "No.") for n in range(2000)]
    file = write_events(tmp_path / "events.jsonl", [*events, b"nonsense"])
    old = write_policy(tmp_path / "old.yaml", min_output_chars=1)
    new = write_policy(tmp_path / "new.yaml", min_output_chars=9)
    return FileCommand("replay", new, file, old, ("--workers", "2"))


@pytest.fixture
def python_check(replay_command, tmp_path, monkeypatch):
    (tmp_path / "pool_checks.py").write_text(CHECKS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assertions = [{"type": "python", "value": "pool_checks:is_nonempty"}]
    write_policy(replay_command.policy, min_output_chars=9, assertions=assertions)


def test_children_give_the_same_counts_and_exit_with_the_command(replay_command):
    children = psutil.Process().children()
    assert get_counts(invoke_json(*replay_command)) == EXPECTED_COUNTS
    assert psutil.Process().children() == children


@pytest.mark.usefixtures("python_check")
def test_children_can_run_python_assertions(replay_command):
    assert get_counts(invoke_json(*replay_command)) == EXPECTED_COUNTS


def test_death_of_a_child_fails_the_replay(replay_command, monkeypatch):
    monkeypatch.setattr(scoring_pool, "_create_batch_scorer", exit_child)
    result = invoke_cli(*replay_command)
    assert (result.exit_code, "a scoring process died (exit 9)" in result.stderr) == (1, True)


def test_busy_children_do_not_outlive_a_killed_parent(replay_command):
    def has_exited(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    write_policy(replay_command.policy, thresholds={"min_faithfulness": 0.5, "min_coherence": 0.5})
    write_events(replay_command.events, [build_shop_event(n)[0] for n in range(1000)] * 30)
    parent = psutil.Popen([*SCOREGATE, *replay_command], stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: [child for child in parent.children() if child.cpu_times().user > 1])
        children = parent.children()
    finally:
        parent.kill()
        parent.wait()
    wait_until(lambda: all(map(has_exited, children)))


@pytest.mark.parametrize(
    ("core_count", "max_workers", "expected_count"), [(2, None, 2), (16, None, 3), (16, 5, 5)]
)
async def test_worker_count_exceeds_three_only_on_request(
    monkeypatch, core_count, max_workers, expected_count
):
    def score_batch(events):
        clock.seconds += 2

    clock, messages = SimpleNamespace(seconds=0, process_time=lambda: clock.seconds), []
    job = SimpleNamespace(score_batch=score_batch, has_remote_calls=False, config=None)
    monkeypatch.setattr(scoring_pool, "time", clock)
    monkeypatch.setattr(scoring_pool, "count_usable_cores", lambda: core_count)
    pool = scoring_pool.ScoringPool(job, max_workers, messages.append)
    await pool.score_batch([RawEvent(b"", 0, 0)])
    assert pool.worker_count == expected_count
    assert ["--workers 16 is faster" in line for line in messages] == [True] * (expected_count == 3)


def test_container_quota_limits_the_core_count(tmp_path, monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    for quota, core_count in [("150000 100000", 2), ("max 100000", 64)]:
        (tmp_path / "cpu.max").write_text(quota)
        assert scoring_pool.count_usable_cores(tmp_path / "cpu.max") == core_count
