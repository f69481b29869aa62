"""What is particular to `audit list`, `show` and `export` on the archive."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from deltalake import DeltaTable

from scoregate_processor.archive import decision_scan
from scoregate_processor.archive.store import Archive
from scoregate_processor.archive.watermarks import store_watermarks
from scoregate_processor.audit import archive_reader
from scoregate_processor.audit.search import DecisionFilter
from scoregate_processor.cli import main
from scoregate_processor.storage.records import convert_to_microseconds
from scoregate_processor.storage.watermarks import Watermark
from scoregate_schemas.decision import compute_decision_id
from scoregate_schemas.errors import ScoregateError
from tests.support.archive import archive_records
from tests.support.audit import build_decision, build_receipt, store_records
from tests.support.events import build_event
from tests.support.s3 import s3, s3_server  # noqa: F401

CREATED_AT = "2026-01-04T11:59:59.999999Z"
EVENTS = [
    build_event("e0", "First answer.", created_at=CREATED_AT).replace(b", ", b",\n", 1),
    b"\0\0\0\0\1" + build_event("e1", "Second answer."),  # with a Schema Registry header
    b"not JSON",
]
EVENT_LINES = [EVENTS[0].replace(b"\n", b" "), EVENTS[1][5:]]
DECISIONS = [
    build_decision(
        f"e{index}",
        "block" if index else "allow",
        f"2026-01-0{4 + index}T12:00:00Z",
        decision_id=compute_decision_id(event),
        created_at=None if index else CREATED_AT,
    )
    for index, event in enumerate(EVENTS)
]


@pytest.fixture(autouse=True)
def disable_waiting(monkeypatch):
    monkeypatch.setattr("scoregate_processor.storage.watermarks.WAIT_TIMEOUT_SECONDS", 0)


@pytest.fixture
def url(tmp_path):
    return archive_records(tmp_path / "archive", decisions=DECISIONS, responses=EVENTS[::-1] * 2)


def run_audit(url, *arguments, exit_code=0, **variables):
    command = ["audit", *arguments, *(["--archive", str(url)] if url else [])]
    env = {"SCOREGATE_BROKERS": "127.0.0.1:1"} | variables
    result = CliRunner().invoke(main, command, env=env, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_commands_read_from_s3(s3):  # noqa: F811
    url = archive_records(s3.create_url(), decisions=DECISIONS, responses=EVENTS)
    assert run_audit(url, "export").stdout_bytes.splitlines() == DECISIONS
    assert run_audit(url, "list", "--json").stdout_bytes.splitlines() == DECISIONS[::-1]
    assert run_audit(url, "export", "--events").stdout_bytes.splitlines() == EVENT_LINES
    assert "First answer." in run_audit(url, "show", "e0", "--exchange").stdout


@pytest.mark.parametrize("store", ["directory", "s3"])
def test_a_reader_fails_if_its_files_are_deleted(store, tmp_path, request, monkeypatch):
    url = request.getfixturevalue("s3").create_url() if store == "s3" else tmp_path
    archive = Archive(archive_records(url, decisions=DECISIONS))
    monkeypatch.setattr(decision_scan, "_MAX_WINDOW_ROW_COUNT", 1)
    rows = archive_reader.ArchiveReader(archive).find_decisions(DecisionFilter())
    assert next(rows).body.encode() == DECISIONS[0]
    table = DeltaTable(f"{url}/decisions", storage_options=archive.storage_options)
    table.delete("event_id = 'e1'")
    table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(ScoregateError, match="output is incomplete, so run the command again"):
        list(rows)


def test_show_finds_an_event_that_has_no_created_at(url):
    assert "Second answer." in run_audit(url, "show", "e1", "--exchange").stdout


def test_show_gives_the_cause_of_a_missing_exchange(tmp_path, monkeypatch):
    monkeypatch.delattr("scoregate_processor.audit.event_fetcher.fetch_event")  # no use of Kafka
    archive_records(tmp_path, decisions=DECISIONS)
    result = run_audit(tmp_path, "show", "e0", "--exchange", exit_code=1, SCOREGATE_BROKERS=None)
    assert "Outcome" in result.stdout
    assert "its sink runs without --events. Give --brokers" in result.stderr
    archive_records(tmp_path, responses=EVENTS[1:])
    result = run_audit(tmp_path, "show", "e0", "--exchange", exit_code=1, SCOREGATE_BROKERS=None)
    assert "does not hold the event: it was pruned" in result.stderr


def test_show_reads_a_missing_event_from_the_given_brokers(stack, tmp_path):
    stack.create_topics()
    stack.produce_records("responses", EVENTS[:1])
    [record] = stack.read_records("responses")
    source = {"topic": record.topic(), "partition": record.partition(), "offset": record.offset()}
    decision = json.loads(DECISIONS[0]) | {"source": source}
    archive_records(tmp_path, decisions=[json.dumps(decision).encode()])
    result = run_audit(tmp_path, "show", "e0", "--exchange", "--brokers", stack.cluster.brokers)
    assert "First answer." in result.stdout


def test_an_altered_event_is_refused(url):
    DeltaTable(f"{url}/events").update({"event": "X'7b7d'"}, predicate="event_id = 'e0'")
    for command in ["show", "e0", "--exchange"], ["export", "--events"]:
        assert "does not hash to that id" in run_audit(url, *command, exit_code=1).stderr


def test_show_searches_a_range_but_prints_the_first_decision(url):
    duplicate = json.loads(DECISIONS[0]) | {
        "outcome": "block",
        "decided_at": "2026-01-09T00:00:00Z",
    }
    archive_records(url, decisions=[json.dumps(duplicate).encode()], receipts=[build_receipt("e2")])
    assert run_audit(url, "show", "e0", "--since", "2026-01-08").stdout.split()[3] == "allow"
    result = run_audit(url, "show", "e1", "--since", "2026-01-08", exit_code=1)
    assert "there is nothing about 'e1'" in result.stderr
    assert "may be outside" in run_audit(url, "show", "e2", "--until", "2026-01-05").stderr


def test_events_are_exported_once_in_the_order_of_their_decisions(url, monkeypatch):
    monkeypatch.setattr(archive_reader, "_EVENTS_PER_QUERY", 2)
    monkeypatch.setattr(archive_reader, "_MAX_BUFFERED_EVENT_BYTES", 1)
    result = run_audit(url, "export", "--events")
    assert result.stdout_bytes.splitlines() == EVENT_LINES
    assert result.stderr == "Left out 1 event of invalid JSON.\n"
    result = run_audit(url, "export", "--events", "--outcome", "block")
    assert result.stdout_bytes.splitlines() == EVENT_LINES[1:]


def test_the_sinks_variable_does_not_export_events(url):
    assert run_audit(url, "export", SCOREGATE_EVENTS="1").stdout_bytes.splitlines() == DECISIONS


def test_missing_events_fail_an_export(tmp_path):
    archive_records(tmp_path, decisions=DECISIONS)
    assert "sink --events" in run_audit(tmp_path, "export", "--events", exit_code=2).stderr
    archive_records(tmp_path, responses=EVENTS[:1])
    for arguments, exit_code in ([], 1), (["--allow-incomplete"], 0):
        result = run_audit(tmp_path, "export", "--events", *arguments, exit_code=exit_code)
        assert result.stdout_bytes.splitlines() == EVENT_LINES[:1]
        assert "no archived event for 2 decisions" in result.stderr


def test_until_needs_the_watermark_of_each_exported_topic(url):
    command = ["export", "--until", "2026-01-05"]
    assert "has not reached --until" in run_audit(url, *command, exit_code=1).stderr
    time_us = convert_to_microseconds(datetime(2026, 1, 5, tzinfo=UTC))
    watermarks = [Watermark("d", "decisions", time_us), Watermark("r", "responses", time_us - 1)]
    store_watermarks(Archive(url), watermarks, 0)
    assert run_audit(url, *command).stdout_bytes.splitlines() == DECISIONS[:1]
    result = run_audit(url, *command, "--events", exit_code=1)
    assert (result.stdout, "r is stored up to" in result.stderr) == ("", True)


def test_large_decisions_are_sorted_within_the_engines_memory_limit(tmp_path, monkeypatch):
    decisions = [build_decision(f"e{n}", details={"note": f"{n:4}" * 1000}) for n in range(8000)]
    archive_records(tmp_path, decisions=decisions)
    monkeypatch.setattr("scoregate_processor.archive.store._MAX_ENGINE_BYTES", 32 * 2**20)
    assert run_audit(tmp_path, "export").stdout_bytes.splitlines() == decisions


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("list --replay r", "the archive holds no replays"),
        ("export --replay r --changed --until 1d", "the archive holds no replays"),
        ("export --labelled", "the archive holds no labels"),
        ("export --events --format csv", "--events cannot be used with"),
        ("show e0 --since 1d --until 2d", "--since must be earlier"),
        ("list --db sqlite:///a.db", "give either --db or --archive"),
        ("list", "has no table decisions"),
        ("show e0", "has no table decisions"),
        ("export --format csv", "has no table decisions"),
    ],
)
def test_invalid_usage_prints_and_creates_nothing(tmp_path, arguments, message):
    result = run_audit(tmp_path / "absent", *arguments.split(), exit_code=2)
    assert (result.stdout, message in result.stderr) == ("", True)
    assert not any(tmp_path.iterdir())


def test_the_database_needs_no_extra(sqlite, tmp_path):
    store_records(sqlite, decisions=DECISIONS)
    script = f"""
import sys
from click.testing import CliRunner
sys.modules.update(deltalake=None, pyarrow=None)
from scoregate_processor.cli import main
for command in ["list"], ["show", "e0"], ["export"]:
    assert CliRunner().invoke(main, ["audit", *command, "--db", {sqlite!r}]).exit_code == 0
main(["audit", "list", "--archive", {str(tmp_path)!r}])
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert (result.returncode, "needs the archive extra" in result.stderr) == (2, True)
    result = run_audit(None, "export", "--events", "--db", sqlite, exit_code=2)
    assert "--events needs --archive" in result.stderr
