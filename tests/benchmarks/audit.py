"""Measures the audit store. Run it from the repository's root:

    python -m tests.benchmarks.audit sink --events 200000       a sink beside a worker, on Kafka
    python -m tests.benchmarks.audit read --events 1000000      the commands on a full database

Both use SQLite and a PostgreSQL of their own, or the one in SCOREGATE_TEST_POSTGRES.
"""

import argparse
import os
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from sqlalchemy import text

from scoregate_processor.audit.database import Database
from scoregate_processor.audit.database_reader import build_event_query
from scoregate_processor.audit.search import DecisionFilter, DecisionScan
from scoregate_processor.audit.store import store_batch
from scoregate_schemas import read_event
from scoregate_schemas.codec import encode_json
from scoregate_schemas.decision import compute_decision_id
from scoregate_scorer import Scorer
from scoregate_scorer.decision_builder import DecisionBuilder
from tests.support.audit import build_batch
from tests.support.events import VALID_ANSWER, build_chat_response, build_event, write_policy
from tests.support.kafka import open_shared_brokers
from tests.support.postgres import new_database, open_shared_postgres
from tests.support.stack import SCOREGATE, Stack

RULES = {
    "min_output_chars": 20,
    "assertions": [
        {"type": "not-icontains", "name": "no-boilerplate", "value": "as an AI"},
        {"type": "not-regex", "name": "no-card-number", "value": r"\b\d{16}\b"},
        {"type": "not-finish-reason", "name": "cut-off", "value": "length"},
    ],
}
START = datetime(2026, 1, 1, tzinfo=UTC)


def build_benchmark_event(index):
    answer = "No." if index % 20 == 0 else " ".join([VALID_ANSWER] * 16)
    response = build_chat_response(answer) | {"id": f"chatcmpl-{uuid.uuid4().hex}"}
    metadata = {"tenant": f"t{index % 50}", "user": f"u{index // 9}"}
    return build_event(uuid.uuid4().hex, metadata=metadata, response=response)


@contextmanager
def create_database(kind, directory):
    if kind == "sqlite":
        yield f"sqlite:///{directory}/audit.db"
    else:
        with open_shared_postgres() as server, new_database(server) as url:
            yield url


def read_cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def measure_throughput(label, service, metric, event_count, **labels):
    """Measure from the first record to the last, which excludes start-up."""
    process = psutil.Process(service.pid)
    service.wait_until_ready()
    initial_count = service.read_metric(metric, **labels)
    start_time, start_cpu_seconds = time.monotonic(), read_cpu_seconds(process)
    while service.read_metric(metric, **labels) < event_count:
        assert time.monotonic() - start_time < 60 + event_count / 1000, service.log
        time.sleep(0.2)
    wall_rate = (event_count - initial_count) / (time.monotonic() - start_time)
    cpu_rate = (event_count - initial_count) / (read_cpu_seconds(process) - start_cpu_seconds)
    memory_mb = process.memory_info().rss / 1e6
    print(f"{label:16}{wall_rate:9,.0f}/s{cpu_rate:9,.0f}/CPU s{memory_mb:6.0f} MB", flush=True)
    assert service.stop_process() == 0


def measure_sink(event_count, kinds, directory):
    with (
        open_shared_brokers(False) as brokers,
        Stack(brokers, uuid.uuid4().hex, directory, 12) as stack,
    ):
        stack.create_topics()
        for start in range(0, event_count, 20_000):
            stack.produce_records(
                "responses",
                map(build_benchmark_event, range(start, min(event_count, start + 20_000))),
            )
        worker = stack.start_service("process", "--policy", directory / "policy.yaml")
        measure_throughput("worker", worker, "scoregate_decisions_total", event_count)
        for kind in kinds:
            with create_database(kind, directory) as url:
                sink = stack.start_service(
                    "audit", "sink", "--db", url, "--group", uuid.uuid4().hex
                )
                stored = "scoregate_audit_stored_total"
                measure_throughput(
                    f"sink, {kind}", sink, stored, event_count, table="audit_decisions"
                )


def fill_database(database, event_count, directory):
    """Store one decision per 0.1 s, and return an event id from the middle."""
    builder = DecisionBuilder(Scorer.from_file(directory / "policy.yaml"))
    source = {"topic": "scoregate.responses", "partition": 3, "offset": 812}
    templates = [
        builder.build_decision(raw, read_event(raw), source)
        for raw in map(build_benchmark_event, range(100))
    ]

    def encode_decision(index):
        fields = {"event_id": f"event-{index}", "decision_id": compute_decision_id(b"%d" % index)}
        fields["response_id"] = f"chatcmpl-{fields['decision_id']}"
        fields["decided_at"] = START + timedelta(seconds=index / 10)
        fields["metadata"] = {"tenant": f"t{index % 50}", "user": f"u{index // 9}"}
        return encode_json(templates[index % 100] | fields)

    for start in range(0, event_count, 16_384):
        records = map(encode_decision, range(start, min(event_count, start + 16_384)))
        store_batch(database, build_batch(decisions=records))
    if not database.is_sqlite:  # as autovacuum soon would
        with database.open_connection() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").execute(
                text("VACUUM ANALYZE")
            )
    return f"event-{event_count // 2}"


def print_plans(database):
    explain = "EXPLAIN QUERY PLAN" if database.is_sqlite else "EXPLAIN (COSTS OFF)"
    decision_filter = DecisionFilter(since=START, terms=frozenset({(".user", "u7")}))
    scan = DecisionScan(decision_filter, is_newest_first=True, page_row_count=51)
    with database.open_connection() as connection:
        for query in build_event_query("event-1"), scan.build_page_query():
            sql = query.compile(connection, compile_kwargs={"literal_binds": True})
            for line in connection.exec_driver_sql(f"{explain} {sql}"):
                print("   ", line[-1])


def run_command(url, arguments):
    command = [*SCOREGATE, "audit", *arguments.split(), "--db", url]
    start_time, peak_bytes = time.monotonic(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        if pid:
            break
        peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(0.02)
    assert status == 0, arguments
    wall_seconds, cpu_seconds = time.monotonic() - start_time, usage.ru_utime + usage.ru_stime
    print(
        f"  {wall_seconds:6.2f} s{cpu_seconds:7.2f} CPU s{peak_bytes / 1e6:5.0f} MB  {arguments}",
        flush=True,
    )


def measure_reads(event_count, kinds, directory):
    for kind in kinds:
        with create_database(kind, directory) as url:
            database = Database(url)
            event_id = fill_database(database, event_count, directory)
            print(f"{kind}, {event_count:,} decisions")
            print_plans(database)
            database.close()
            if kind == "sqlite":
                file_bytes = (directory / "audit.db").stat().st_size
                print(f"  {file_bytes / event_count:,.0f} bytes a decision")
            for arguments in (
                f"show {event_id}",
                "show chatcmpl-" + compute_decision_id(b"7")[:12],
                "list",
                "list --since 2026-01-01T00:10:00Z --until 2026-01-01T00:20:00Z",
                "list --outcome block",
                "list --reason quality.too_short",
                "list --policy test@1",
                "list --model nowhere",
                "list --metadata user=u7",
                "export",
                "export --format csv",
                f"report --output {directory}/report.html",
                "prune --before 2026-01-01T01:00:00Z",
                f"prune --metadata user=u{event_count // 10}",
            ):
                run_command(url, arguments)
            for file in directory.glob("audit.db*"):
                file.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["sink", "read"])
    parser.add_argument("--events", dest="event_count", type=int, default=200_000)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_policy(Path(name) / "policy.yaml", **RULES)
        measure = measure_sink if arguments.benchmark == "sink" else measure_reads
        measure(
            arguments.event_count,
            [arguments.only] if arguments.only else ["sqlite", "postgres"],
            Path(name),
        )


if __name__ == "__main__":
    main()
