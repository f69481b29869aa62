"""An event that kills its worker is found and blocked, and other faults condemn no event."""

import signal
import sys

import pytest

from tests.support.events import VALID_ANSWER, build_event, write_policy
from tests.support.stack import SCOREGATE, Service, wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

# No real event is known to kill a worker, so this launcher simulates the kernel's OOM killer.
CRASHING_LAUNCHER = """
import os, runpy, signal
from scoregate_processor.worker.record_handler import RecordHandler

handle_records = RecordHandler.handle_records

def crash_on_poison(handler, batch):
    if any(record.key == b"poison" for record, _ in batch):
        os.kill(os.getpid(), signal.SIGKILL)
    handle_records(handler, batch)

RecordHandler.handle_records = crash_on_poison
runpy.run_module("scoregate_processor", run_name="__main__")
"""


def run_crashing_worker(stack, policy_path):
    """Return the worker once it has either crashed or caught up."""
    arguments = stack.build_command("process", "--policy", policy_path)[len(SCOREGATE) :]
    log_path = policy_path.with_name(f"worker-{len(stack.services)}.log")
    worker = Service([sys.executable, "-c", CRASHING_LAUNCHER, *arguments], log_path)
    stack.services.append(worker)
    wait_until(lambda: worker.process.poll() is not None or stack.fetch_lag() == 0, 90)
    return worker


def test_poison_event_is_blocked_and_its_neighbors_are_scored(stack, tmp_path):
    policy_path = write_policy(tmp_path / "policy.yaml", min_output_chars=20)
    answers = {f"e{index}": VALID_ANSWER if index % 3 else "No." for index in range(90)}
    events = [build_event(event_id, answer) for event_id, answer in answers.items()]
    stack.create_topics().produce_records("responses", events[:20], partition=0)
    stack.produce_records("responses", [build_event("poison")], partition=0, key=b"poison")
    for partition, values in enumerate([events[20:30], events[30:60], events[60:]]):
        stack.produce_records("responses", values, partition=partition)

    while (worker := run_crashing_worker(stack, policy_path)).process.poll() is not None:
        assert worker.process.returncode == -signal.SIGKILL, worker.log
        assert len(stack.services) <= 5

    outcomes = {
        (decision["event_id"], decision["outcome"]) for decision in stack.read_values("decisions")
    }
    assert outcomes == {("poison", "block")} | {
        (event_id, "allow" if answer == VALID_ANSWER else "block")
        for event_id, answer in answers.items()
    }
    assert [record.value() for record in stack.read_records("dead-letters")] == [
        build_event("poison")
    ]


def test_kills_freezes_and_rebalances_during_outage_condemn_no_event(scenario):
    """No offset can advance, so each fault looks like another crash at the same event."""
    scenario.start_sink()
    scenario.count_fault("unwritable topic")
    scenario.configure_topic("decisions", {"max.message.bytes": 10})
    scenario.start_load(event_rate=100)
    scenario.stop_load()

    def start_stalled_worker():
        worker = scenario.stack.start_service("process", "--policy", scenario.policy_path)
        wait_until(lambda: "a write failed" in worker.log, 90)
        scenario.sleep_randomly(0.5)
        return worker

    for _ in range(5):
        scenario.kill_service(start_stalled_worker())
    frozen_worker = start_stalled_worker()
    assert "one at a time" in frozen_worker.log
    with scenario.suspend_process(frozen_worker):
        second_worker = start_stalled_worker()
    wait_until(lambda: frozen_worker.read_metric("scoregate_rebalances_total") > 1)
    scenario.stop_service(second_worker)
    scenario.configure_topic("decisions", {"max.message.bytes": 2**20})
    scenario.verify_history()  # It fails on a dead letter for a valid event.
