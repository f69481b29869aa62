"""Measures the archive sink beside a rules worker and an audit sink, on varied traffic:

python -m tests.benchmarks.archive --events 200000
"""

import argparse
import tempfile
import time
import uuid
from itertools import batched
from pathlib import Path

import psutil
from deltalake import DeltaTable

from scoregate_processor.archive.store import build_write_config
from scoregate_processor.archive.tables import DECISIONS
from tests.benchmarks.audit import read_cpu_seconds
from tests.benchmarks.traffic import generate_varied_events
from tests.support.kafka import open_shared_brokers
from tests.support.stack import Stack

POLICIES = Path(__file__).parent / "policies"


def measure_cpu(label, stack, command, event_count, metric, **labels):
    """Return the CPU microseconds for each record, from the service's readiness to its last."""
    service = stack.start_service(*command).wait_until_ready()
    process = psutil.Process(service.pid)
    initial_count, start_seconds = service.read_metric(metric, **labels), read_cpu_seconds(process)
    while service.read_metric(metric, **labels) < event_count:
        assert service.process.poll() is None, service.log
        time.sleep(0.5)
    cpu_us = (read_cpu_seconds(process) - start_seconds) / (event_count - initial_count) * 1e6
    print(f"  {label:28}{cpu_us:7.1f} µs{read_peak_megabytes(process):6.0f} MB", flush=True)
    assert service.stop_process() == 0
    return cpu_us


def read_peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def measure_table_bytes(path):
    """The live files and the log. Replaced files are deleted after a day."""
    data_bytes = sum(DeltaTable(path).get_add_actions()["size_bytes"].to_pylist())
    return data_bytes + sum(file.stat().st_size for file in (path / "_delta_log").iterdir())


def measure_compaction(path, event_count):
    """Merge all files once, as a sink does with the full batches of a busy day."""
    table, start_seconds = DeltaTable(path / "decisions"), time.process_time()
    table.optimize.compact(
        max_concurrent_tasks=1,
        writer_properties=DECISIONS.build_writer_properties(),
        session_config=build_write_config(DECISIONS),
    )
    cpu_us = (time.process_time() - start_seconds) / event_count * 1e6
    print(f"  {'one compaction':28}{cpu_us:7.1f} µs", flush=True)
    return cpu_us


def measure_policy(brokers, policy, event_count, directory):
    print(f"{policy}, {event_count:,} events")
    archive, database = directory / "archive", directory / "audit.db"
    with Stack(brokers, uuid.uuid4().hex, directory, 12) as stack:
        stack.create_topics()
        for events in batched(generate_varied_events(event_count), 20_000, strict=False):
            stack.produce_records("responses", events)

        def measure(label, command, metric, **labels):
            return measure_cpu(label, stack, command, event_count, metric, **labels)

        command = "process", "--policy", POLICIES / f"{policy}.yaml"
        worker_us = measure("worker", command, "scoregate_decisions_total")
        command = "archive", "sink", "--flush-interval", 5, "--archive"
        stored = "scoregate_archive_stored_total"
        sink_us = measure("archive sink", (*command, archive), stored, table="decisions")
        total_us = sink_us + measure_compaction(archive, event_count)
        command = *command, directory / "events", "--events"
        measure("archive sink --events", command, stored, table="events")
        command = "audit", "sink", "--db", f"sqlite:///{database}"
        measure("audit sink", command, "scoregate_audit_stored_total", table="audit_decisions")

    archive_bytes = measure_table_bytes(archive / "decisions") / event_count
    database_bytes = database.stat().st_size / event_count
    event_bytes = measure_table_bytes(directory / "events/events") / event_count
    print(f"  sink's CPU over the worker's: {sink_us / worker_us:.2f}")
    print(f"  with one compaction: {total_us / worker_us:.2f}")
    print(
        f"  bytes for a decision: {archive_bytes:,.0f} against {database_bytes:,.0f} in SQLite "
        f"({archive_bytes / database_bytes:.3f}); for an event: {event_bytes:,.0f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", dest="event_count", type=int, default=200_000)
    parser.add_argument("--only", choices=["rules", "full"])
    arguments = parser.parse_args()
    with open_shared_brokers(False) as brokers:
        for policy in [arguments.only] if arguments.only else ["rules", "full"]:
            with tempfile.TemporaryDirectory() as name:
                measure_policy(brokers, policy, arguments.event_count, Path(name))


if __name__ == "__main__":
    main()
