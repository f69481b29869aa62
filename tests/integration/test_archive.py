"""`archive sink` on real Kafka, and in one test on real S3. tests/faults has the long runs."""

import json
import signal

from deltalake import DeltaTable

from scoregate_processor.archive.compaction import MIN_FILE_COUNT
from scoregate_processor.kafka.record import LARGE_RECORD_BYTES
from tests.support.archive import read_column
from tests.support.audit import build_decision, build_receipt
from tests.support.events import build_event, write_policy
from tests.support.s3 import s3, s3_server  # noqa: F401
from tests.support.stack import wait_until


def start_sink(stack, url, *arguments):
    return stack.start_service("archive", "sink", "--archive", url, *arguments).wait_until_ready()


def wait_for_rows(url, table, row_count):
    wait_until(lambda: len(read_column(url, table, "date")) >= row_count, description=table)


def test_a_worker_starts_beside_the_sink_and_sigterm_flushes_every_table(stack, tmp_path):
    url = str(tmp_path / "archive")
    sink = start_sink(stack, url, "--events", "--flush-interval", 3600)
    write_policy(tmp_path / "policy.yaml", min_output_chars=1)
    stack.start_worker(tmp_path / "policy.yaml")
    padding = {"messages": [{"role": "user", "content": "x" * LARGE_RECORD_BYTES}]}
    events = [build_event("small"), build_event("large", request=padding), build_event("last")]
    stack.produce_records("responses", events, partition=0)
    stack.produce_records("receipts", [build_receipt("small"), b"not a receipt"])
    decisions = stack.read_values("decisions", 3)
    wait_until(lambda: sink.read_metric("scoregate_in_flight_records") >= 8)
    assert read_column(url, "decisions", "event_id") == []

    assert sink.stop_process() == 0
    assert read_column(url, "events", "event") == sorted(events)
    decision_ids = sorted(decision["decision_id"] for decision in decisions)
    assert read_column(url, "decisions", "decision_id") == decision_ids
    assert read_column(url, "events", "decision_id") == decision_ids
    assert read_column(url, "receipts", "event_id") == ["small"]
    [policy] = read_column(url, "policies", "body")
    assert json.loads(policy)["fingerprint"] == decisions[0]["policy"]["fingerprint"]
    assert [record.value() for record in stack.read_records("dead-letters")] == [b"not a receipt"]


def test_two_groups_and_a_kill_store_each_record_once_in_few_files(stack, s3):  # noqa: F811
    url, arguments = s3.create_url(), ("--flush-interval", 0.05)
    sinks = [start_sink(stack, url, *arguments), start_sink(stack, url, *arguments, "--group", url)]
    event_ids = [f"e{index:02}" for index in range(MIN_FILE_COUNT + 2)]
    for row_count, event_id in enumerate(event_ids, 1):
        stack.produce_records("decisions", [build_decision(event_id)])
        if row_count == MIN_FILE_COUNT:
            sinks[0].stop_process(signal.SIGKILL)
        wait_for_rows(url, "decisions", row_count)
    options = {"allow_http": "true"}
    wait_until(lambda: len(DeltaTable(f"{url}/decisions", None, options).file_uris()) == 1)
    assert read_column(url, "decisions", "event_id") == event_ids
    assert sinks[1].stop_process() == 0


def test_a_second_archive_gets_every_record_too(stack, tmp_path):
    stack.create_topics().produce_records("decisions", [build_decision(f"e{n}") for n in range(9)])
    for url in tmp_path / "first", tmp_path / "second":
        start_sink(stack, url, "--flush-interval", 0.1)
        wait_for_rows(url, "decisions", 9)
