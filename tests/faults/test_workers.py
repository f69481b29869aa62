"""Processes are killed, stopped, frozen and added, under load."""

import signal
import time

import psutil
import pytest

from tests.faults.checker import find_violations
from tests.faults.load import find_serial
from tests.faults.scenario import collect_statuses
from tests.support.stack import wait_until

IN_FLIGHT = "scoregate_in_flight_records"
REBALANCES = "scoregate_rebalances_total"
long = pytest.mark.long


def test_no_fault_causes_no_duplicate(scenario):
    scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()
    scenario.start_load(event_rate=500, request_rate=50)
    scenario.sleep_randomly()
    history = scenario.verify_history()
    assert history.duplicate_count == 0
    assert collect_statuses(history.responses) == {200, 400}
    assert history.dead_letters


@long
def test_checker_detects_commits_of_unprocessed_records(scenario):
    scenario.set_policy(grader_seconds=3)
    worker = scenario.start_patched_worker(
        "from scoregate_processor.kafka.ledger import Ledger;"
        "Ledger.committable_offset = property(lambda ledger: ledger.position)",
        *("--policy", scenario.policy_path),
    )
    scenario.start_sink()
    scenario.start_load(event_rate=50)
    scenario.sleep_randomly(3)
    worker.stop_process(signal.SIGKILL)
    scenario.start_worker()
    assert find_violations(scenario.read_history()).keys() == {"lost", "early_commit"}


def test_sigkill_of_a_worker_a_gateway_and_a_sink(scenario):
    scenario.set_policy(grader_seconds=1)
    targets = [scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()]
    scenario.start_load(event_rate=50, request_rate=30)
    for target in scenario.random.sample(targets, 3):
        scenario.sleep_randomly(0.3)
        wait_until(lambda: scenario.grader.active_count)
        scenario.kill_service(target)
    scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()
    scenario.wait_for_recovery()
    history = scenario.verify_history()
    assert 0 in collect_statuses(history.responses)
    graded_serials = [
        find_serial(str(request.body).encode()) for request in scenario.grader.requests
    ]
    assert len(graded_serials) > len(
        set(graded_serials)
    )  # the second worker redid what the first had in flight


@long
def test_killed_worker_causes_latency_but_no_error(scenario, record_property):
    target, *_ = (
        scenario.start_worker(),
        scenario.start_worker(),
        scenario.start_gateway(),
        scenario.start_sink(),
    )
    scenario.start_load(request_rate=300)
    scenario.kill_service(target)
    scenario.sleep_randomly(14)
    responses = scenario.verify_history().responses
    record_property("measured", f"longest wait {max(r.latency_seconds for r in responses):.1f} s")
    shed_counts = {
        limit: scenario.stack.services[2].read_metric(
            "scoregate_gateway_shed_requests_total", limit=limit
        )
        for limit in ("workers", "kafka", "requests", "memory")
    }
    assert collect_statuses(responses) == {200, 400}, shed_counts
    assert max(response.latency_seconds for response in responses) > 5


def test_rolling_restart_causes_no_error_or_duplicate(scenario, record_property):
    scenario.set_policy(grader_seconds=0.2)
    running = {
        start: start()
        for start in (scenario.start_worker, scenario.start_gateway, scenario.start_sink)
    }
    scenario.start_load(event_rate=30, request_rate=60)
    for start, old in running.items():
        start()
        scenario.stop_service(old)
    scenario.wait_for_recovery()
    history = scenario.verify_history()
    record_property(
        "measured", f"longest wait {max(r.latency_seconds for r in history.responses):.1f} s"
    )
    assert collect_statuses(history.responses) == {200, 400}
    assert history.duplicate_count == 0


@long
def test_gateways_restart_under_kept_alive_connections(scenario):
    gateway, *_ = scenario.start_gateway(), scenario.start_worker(), scenario.start_sink()
    scenario.start_load(request_rate=250)
    for _ in range(6):
        old, gateway = gateway, scenario.start_gateway()
        scenario.sleep_randomly(0.5)
        scenario.stop_service(old)
    assert collect_statuses(scenario.verify_history().responses) == {200, 400}


@long
def test_concurrent_worker_shutdowns_cause_no_duplicate(scenario):
    """Each one's leaving revokes the partitions of those that are still draining."""
    scenario.set_policy(grader_seconds=1.5)
    scenario.start_sink()
    scenario.start_load(event_rate=60)
    for _ in range(3):
        workers = [scenario.start_worker() for _ in range(3)]
        wait_until(lambda: scenario.grader.active_count)
        for worker in workers:
            scenario.send_stop_signal(worker, signal.SIGTERM)
            scenario.sleep_randomly(0.6)
        assert [worker.process.wait(30) for worker in workers] == [0, 0, 0]
    scenario.start_worker()
    assert scenario.verify_history().duplicate_count == 0


@long
def test_sigterm_with_a_hung_grader_and_then_a_second_signal(scenario):
    scenario.set_policy(grader_seconds=3600, timeout_ms=60_000)
    draining_worker, _ = scenario.start_worker(), scenario.start_sink()
    scenario.start_load(event_rate=30)
    wait_until(lambda: draining_worker.read_metric(IN_FLIGHT))
    scenario.stop_service(draining_worker)
    assert "left records for the next owner" in draining_worker.log

    interrupted_worker = scenario.start_worker()
    wait_until(lambda: interrupted_worker.read_metric(IN_FLIGHT))
    scenario.send_stop_signal(interrupted_worker, signal.SIGTERM)
    wait_until(lambda: interrupted_worker.fetch_endpoint("/readyz")[0] == 503)
    scenario.stop_service(interrupted_worker, signal.SIGINT, exit_code=130)
    scenario.grader.delay_seconds = 0
    scenario.start_worker()
    scenario.verify_history()


@long
def test_supervisor_replaces_a_child_and_children_stop_when_it_dies(scenario):
    supervisor, _ = scenario.start_worker("--workers", 2), scenario.start_sink()
    scenario.start_load(event_rate=500)
    scenario.count_fault("SIGKILL")
    scenario.random.choice(supervisor.list_workers()).kill()
    wait_until(lambda: "a worker died" in supervisor.log)
    children = supervisor.wait_until_ready().list_workers()
    assert len(children) == 2
    scenario.kill_service(supervisor)
    wait_until(lambda: supervisor.log.count('"stopped"') == 2)
    wait_until(
        lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children)
    )
    scenario.start_worker()
    scenario.verify_history()


@long
def test_scaling_from_one_to_three_and_back_with_slow_checks(scenario):
    scenario.set_policy(grader_seconds=2)
    first, *_ = scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()
    scenario.start_load(event_rate=50, request_rate=20)
    others = [scenario.start_worker(), scenario.start_worker()]
    for worker in others:
        scenario.count_fault("scale up")
        wait_until(lambda worker=worker: worker.read_metric(IN_FLIGHT))
    for worker in others:
        scenario.stop_service(worker)
        scenario.sleep_randomly(3)
    history = scenario.verify_history()
    assert first.read_metric(REBALANCES) >= 4
    assert collect_statuses(history.responses) == {200, 400}
    assert history.duplicate_count == 0


@long
def test_worker_suspended_past_its_session_timeout_commits_nothing(scenario):
    scenario.set_policy(grader_seconds=1, timeout_ms=60_000)
    frozen_worker, other, *_ = (
        scenario.start_worker(),
        scenario.start_worker(),
        scenario.start_gateway(),
        scenario.start_sink(),
    )
    scenario.start_load(event_rate=100, request_rate=20)
    wait_until(lambda: frozen_worker.read_metric(IN_FLIGHT))
    before = frozen_worker.read_metric(REBALANCES)
    with scenario.suspend_process(frozen_worker):
        wait_until(lambda: '"partitions": 6' in other.log)  # of responses and of prefixes
        scenario.sleep_randomly(4)
    wait_until(lambda: frozen_worker.read_metric(REBALANCES) > before)
    history = scenario.verify_history()
    assert history.duplicate_count
    for partition in range(3):
        offsets = [commit.offset for commit in history.commits if commit.partition == partition]
        assert offsets == sorted(offsets)


@long
def test_worker_at_in_flight_limit_reports_lag_and_joins_a_rebalance(scenario):
    scenario.set_policy(grader_seconds=3600, timeout_ms=60_000)
    saturated_worker, _ = scenario.start_worker("--max-in-flight", 10), scenario.start_sink()
    scenario.start_load(event_rate=100)
    wait_until(lambda: saturated_worker.read_metric("scoregate_lag_records") > 600)
    assert saturated_worker.read_metric(IN_FLIGHT) == 10
    scenario.grader.delay_seconds = 0
    scenario.count_fault("scale up")
    scenario.start_worker()
    scenario.verify_history()
    assert saturated_worker.read_metric(REBALANCES) == 2


@long
@pytest.mark.timeout(400)
def test_after_minutes_without_workers_requests_succeed_within_seconds(scenario, record_property):
    scenario.set_policy(grader_seconds=1)
    worker, gateway, _ = (
        scenario.start_worker("--max-in-flight", 64),
        scenario.start_gateway(),
        scenario.start_sink(),
    )
    scenario.start_load(request_rate=15)
    scenario.kill_service(worker)
    scenario.request_load.rate *= 3  # each caller retries twice
    time.sleep(120)
    assert gateway.read_metric("scoregate_gateway_breaker_open")
    scenario.start_worker("--max-in-flight", 64)
    seconds = scenario.wait_for_recovery()
    record_property("measured", f"served again after {seconds:.1f} s")
    assert seconds < 10
    assert (
        sum(d.reason_code == "quality.expired" for d in scenario.verify_history().decisions) > 500
    )


@long
@pytest.mark.timeout(300)
def test_repeated_kills_during_slow_checks_dead_letter_no_valid_event(scenario):
    """The checker reports a dead letter for a valid event as a phantom."""
    scenario.set_policy(grader_seconds=1)
    scenario.start_sink()
    scenario.start_load(event_rate=2)
    for _ in range(3):
        worker = scenario.start_worker()
        wait_until(lambda: scenario.grader.active_count)
        scenario.kill_service(worker)
    scenario.grader.delay_seconds = 0
    scenario.start_worker()
    scenario.verify_history()
