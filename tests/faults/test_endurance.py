"""A million events through random faults, and a quarter of an hour of steady load."""

import signal
import time
from statistics import median

import psutil
import pytest

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


@pytest.fixture
def brokers(kafka):
    return kafka.brokers


def test_a_million_events_through_random_faults(scenario, kafka, record_property):
    starts = [
        scenario.start_worker,
        scenario.start_worker,
        scenario.start_gateway,
        scenario.start_sink,
    ]
    running = [start() for start in starts]

    def inject_fault(index, method):
        if method == "broker":
            with scenario.interrupt_brokers("kill", kafka.nodes[0]):
                scenario.sleep_randomly()
        elif method == "freeze":
            with scenario.suspend_process(running[index]):
                scenario.sleep_randomly(6)  # about a session, so on either side of it
        else:
            scenario.stop_service(
                running[index], method, exit_code=0 if method == signal.SIGTERM else -method
            )
            running[index] = starts[index]()

    methods = signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, "freeze"
    faults = [(index, method) for index in range(4) for method in methods] + [(None, "broker")]
    scenario.start_load(event_rate=4000, request_rate=20)
    while len(scenario.event_load.acknowledged) < 1_000_000 or scenario.fault_counts.total() < 50:
        for fault in scenario.random.sample(faults, len(faults)):
            inject_fault(*fault)
            scenario.sleep_randomly(1.5)
    scenario.wait_for_recovery(300)
    history = scenario.verify_history(600)
    sizes = f"{len(history.events):,} events, {scenario.fault_counts.total()} faults"
    record_property("measured", f"{sizes}, {history.duplicate_count:,} duplicates")
    assert history.duplicate_count


def test_memory_is_flat_over_fifteen_minutes(scenario, record_property):
    scenario.set_policy(grader_seconds=0.05)
    services = {
        "worker": scenario.start_worker(),
        "gateway": scenario.start_gateway(),
        "sink": scenario.start_sink(),
    }
    scenario.start_load(event_rate=120, request_rate=40)
    # A process keeps the memory of its worst moment. This brings that moment forward, so that a
    # later stall of the machine does not pass for a leak.
    with scenario.suspend_process(services["worker"]):
        time.sleep(19)
    sizes = {name: [] for name in services}
    for _ in range(90):
        time.sleep(10)
        scenario.grader.requests.clear()
        for name, service in services.items():
            sizes[name].append(psutil.Process(service.pid).memory_info().rss / 2**20)
    # The first minutes fill caches, such as SQLite's 64 MiB.
    mib = {
        n: [round(median(s[at - 6 : at]), 1) for at in (6, 30, 60, 90)] for n, s in sizes.items()
    }
    record_property("measured", f"MiB in minutes 1, 5, 10 and 15: {mib}")
    scenario.verify_history()
    assert all(last - before < 3 for *_, before, last in mib.values()), mib
