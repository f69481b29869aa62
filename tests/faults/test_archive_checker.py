"""The archive's checker reports each injected fault under its own rule only."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.faults.archive_checker import ArchiveHistory, find_archive_violations
from tests.faults.archive_reader import read_archive_history
from tests.support.archive import archive_records, build_record
from tests.support.events import build_event

EVENT, DECISION, ERASED = ("events", 0, 0), ("decisions", 0, 0), ("events", 1, 0)
ROWS = [(EVENT, "a"), (DECISION, "b")]
VALID_HISTORY = ArchiveHistory(
    records={EVENT: "a", DECISION: "b", ERASED: "c"},
    erased_positions={ERASED},
    rows=ROWS,
    snapshot_files={"current": 10},
    stored_files={"current": 10, "replaced": 5},
)
INJECTED_FAULTS = [
    ("lost", {"rows": ROWS[1:]}),
    ("lost", {"erased_positions": set()}),
    ("duplicate", {"rows": [*ROWS, ROWS[0]]}),
    ("phantom", {"rows": [*ROWS, (("events", 0, 1), "a")]}),
    ("altered", {"rows": [(EVENT, "b"), (DECISION, "a")]}),
    ("missing_file", {"stored_files": {"replaced": 10}}),
    ("missing_file", {"stored_files": {"current": 9}}),
    ("erased_row", {"rows": [*ROWS, (ERASED, "c")]}),
    ("erased_value", {"paths_with_erased_values": ["replaced"]}),
    ("lag", {"lag": 1}),
]


def test_valid_history_has_no_violation():
    assert find_archive_violations(VALID_HISTORY) == {}


@pytest.mark.parametrize(("rule", "change"), INJECTED_FAULTS)
def test_injected_fault_violates_only_its_rule(rule, change):
    assert list(find_archive_violations(replace(VALID_HISTORY, **change))) == [rule]


def test_faults_are_found_in_the_files_of_a_real_archive(tmp_path):
    event = build_event("canary")
    url = archive_records(tmp_path, responses=[build_record("responses", event, offset=0)])
    paths = filter(lambda path: path.is_file(), tmp_path.rglob("*"))
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in paths}
    [data_path] = [path for path in files if path.endswith(".parquet")]

    def find_violations(contents_by_path=files, value=event, erased_values=()):
        message = SimpleNamespace(partition=lambda: 0, offset=lambda: 0, value=lambda: value)
        stack = SimpleNamespace(
            cluster=SimpleNamespace(get_topic=str),
            scan_topic=lambda kind: [message] * (kind == "responses"),
        )
        history = read_archive_history(stack, url, contents_by_path, erased_values)
        return find_archive_violations(history)

    assert find_violations(erased_values=["absent"]) == {}
    assert find_violations(value=event + b" ").keys() == {"altered"}
    assert find_violations(files | {data_path: b""}).keys() == {"lost", "missing_file"}
    leftovers = {
        "uncommitted.parquet": files[data_path],
        "incomplete.parquet#1": files[data_path][:100],
        "log.json": json.dumps({"predicate": "canary"}).encode(),
    }
    assert find_violations(files | leftovers, erased_values=["canary"]) == {
        "erased_row": [EVENT],
        "erased_value": [data_path, *leftovers],
    }
