"""Archive sinks are killed, stopped, frozen and cut off from their store, under load."""

import re
import signal
import time
from pathlib import Path

import pytest

from scoregate_processor.kafka.record import LARGE_RECORD_BYTES
from tests.faults.archive_scenario import ArchiveScenario
from tests.support.events import build_event
from tests.support.s3 import s3, s3_server  # noqa: F401
from tests.support.stack import wait_until

pytestmark = [pytest.mark.long, pytest.mark.timeout(300)]

STORED, STORE_UP = "scoregate_archive_stored_total", "scoregate_archive_store_up"
COMPACTED = "scoregate_archive_compacted_files_total"
REBALANCES = "scoregate_rebalances_total"
MEMORY_LIMIT_MIB = 2048  # as in the Kubernetes manifest


@pytest.fixture(params=["directory", "s3"])
def archive(request, scenario):
    return ArchiveScenario(
        scenario, request.getfixturevalue("s3") if request.param == "s3" else None
    )


def wait_for_increase(metric, *sinks, **labels):
    def read_total():
        return sum(sink.read_metric(metric, **labels) for sink in sinks)

    initial_value = read_total()
    wait_until(lambda: read_total() > initial_value, 60, f"an increase of {metric}")


def read_peak_memory_mib(service):
    status = Path(f"/proc/{service.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) // 1024


def test_sigkill_during_writes_and_compactions(scenario, archive):
    sinks = {archive.start_sink(), archive.start_sink()}
    archive.start_traffic()
    for operation in ("write", "compaction") * 2:
        with archive.suspend_during(operation, *sinks) as sink:
            scenario.kill_service(sink)
        sinks = sinks - {sink} | {archive.start_sink().wait_until_ready()}
    archive.verify_history()


def test_rebalances_and_frozen_sinks(scenario, archive):
    """A frozen sink resumes its commit after the other has stored the same records or files."""
    sinks = [archive.start_sink(), archive.start_sink()]
    archive.start_traffic()
    for operation in "write", "compaction":
        for sink in sinks:
            wait_for_increase(STORED, sink)
        with archive.suspend_during(operation, *sinks) as frozen_sink:
            [other_sink] = set(sinks) - {frozen_sink}
            wait_for_increase(REBALANCES, other_sink)
            wait_for_increase(COMPACTED, other_sink, table="decisions")
        wait_for_increase(REBALANCES, other_sink)
    sinks.append(archive.start_sink().wait_until_ready())
    scenario.stop_service(sinks.pop(0))
    wait_for_increase(STORED, *sinks)
    archive.verify_history()


def test_store_outage(scenario, s3, record_property):  # noqa: F811
    archive, durations = ArchiveScenario(scenario, s3), []

    def wait_for_state(is_up):
        start_time = time.monotonic()
        wait_until(lambda: (sink.fetch_endpoint("/readyz")[0] == 200) == is_up, 60, "/readyz")
        durations.append(f"{'ready' if is_up else 'unready'} {time.monotonic() - start_time:.0f} s")
        if not is_up:
            wait_until(lambda: archive.url in sink.fetch_endpoint("/readyz")[1], 60, "the cause")
        assert f"\n{STORE_UP} {is_up:.1f}\n" in sink.fetch_endpoint("/metrics")[1]
        assert sink.fetch_endpoint("/healthz")[0] == 200
        if is_up:
            wait_for_increase(STORED, sink)

    with scenario.kill_store(s3):
        sink = archive.start_sink()
        archive.start_traffic()
        wait_for_state(is_up=False)
    wait_for_state(is_up=True)
    with scenario.kill_store(s3):
        wait_for_state(is_up=False)
    wait_for_state(is_up=True)
    with scenario.suspend_process(s3.process, "store freeze"):
        stopped_sink = archive.start_sink()
        wait_for_state(is_up=False)
        scenario.stop_service(stopped_sink)
    wait_for_state(is_up=True)
    record_property("measured", ", ".join(durations))
    archive.verify_history()


def test_large_events_and_sigterm_during_their_compaction(scenario, archive, record_property):
    def produce_large_events(sizes):
        """A quarter of each is random, so that it compresses about as well as prose."""
        texts = (scenario.random.randbytes(n // 8).hex().ljust(n - 1024, "x") for n in sizes)
        scenario.stack.produce_records("responses", (build_event("large", query=t) for t in texts))

    archive.start_traffic()
    produce_large_events([LARGE_RECORD_BYTES + 2048, 2**20, 8 * 2**20] * 8 + [8 * 2**20] * 32)
    sink = archive.start_sink()  # the backlog gives it batches of the maximum size
    with archive.suspend_during("compaction", sink, table="events"):
        peak_mib = read_peak_memory_mib(sink)
        scenario.send_stop_signal(sink, signal.SIGTERM)
    start_time = time.monotonic()
    assert sink.process.wait(15) == 0, sink.log
    exit_seconds = time.monotonic() - start_time

    sink = archive.start_sink()
    produce_large_events([8 * 2**20] * 4)
    wait_for_increase(COMPACTED, sink, table="events")
    peak_mib = max(peak_mib, read_peak_memory_mib(sink))
    record_property("measured", f"peak {peak_mib} MiB, exit after {exit_seconds:.1f} s")
    archive.verify_history()
    assert peak_mib < MEMORY_LIMIT_MIB


def test_erasures_while_sinks_write_and_compact(scenario, archive):
    sinks = [archive.start_sink(flush_interval_seconds=0.5) for _ in range(2)]
    archive.start_traffic()
    wait_for_increase(COMPACTED, *sinks)
    archive.erase_user()
    # The suspended sink resumes with a batch, or with merged files, from before the erasure.
    for operation in "write", "compaction":
        with archive.suspend_during(operation, *sinks):
            archive.erase_user()
    erased_tables = {table for table, _, _ in archive.verify_history().erased_positions}
    assert erased_tables == {"events", "decisions", "receipts"}
