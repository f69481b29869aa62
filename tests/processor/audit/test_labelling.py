"""These decisions have no Kafka source. The integration tests copy exchanges from Kafka."""

import json
import re
from pathlib import Path

import pytest

from scoregate_processor.audit.label_store import StoredLabel, store_labels
from scoregate_processor.audit.schema_version import open_database
from tests.support.audit import (
    build_decision,
    export_event_ids,
    export_lines,
    run_audit,
    store_label,
    store_records,
)
from tests.support.events import build_event


def export_labels(url, *arguments):
    events = map(json.loads, export_lines(url, "--labelled", *arguments))
    return {event["event_id"]: event["label"] for event in events}


def store_labelled(url, event_id, label="bad", **fields):
    store_records(url, decisions=[build_decision(event_id, **fields)])
    store_label(url, event_id, label, build_event(event_id, f"canary of {event_id}"))


def test_a_new_label_replaces_the_old_one_and_keeps_the_exchange(db):
    store_records(db, decisions=[build_decision("e", response_id="chatcmpl-1")])
    store_label(db, "e", "bad", build_event("e"))
    result = run_audit(db, "label", "chatcmpl-1", "GOOD")
    assert (result.stdout, result.stderr) == ("Stored 1 label: 1 good, 0 bad.\n", "")
    assert json.loads(*export_lines(db, "--labelled")) == json.loads(build_event("e", label="good"))
    assert re.search("Label +good\n", run_audit(db, "show", "e").stdout)
    assert run_audit(db, "label", "e", "none").stdout == "Deleted 1 label.\n"
    assert "no Kafka source" in run_audit(db, "show", "e", "--exchange", exit_code=1).stderr


@pytest.mark.parametrize("origin", ["page", "sample"])
def test_the_command_does_not_replace_a_label_from_the_review_page(sqlite, origin):
    store_records(sqlite, decisions=[build_decision("e")])
    store_label(sqlite, "e", "good", build_event("e"), origin)
    assert (
        "review page gave the opposite"
        in run_audit(sqlite, "label", "e", "bad", exit_code=1).stderr
    )
    run_audit(sqlite, "label", " e", "good")
    assert export_labels(sqlite) == {"e": "good"}
    store_label(sqlite, "e", "bad", origin="page")
    suffix = {"page": "from the review page", "sample": "in the random sample"}[origin]
    assert f"bad, {suffix}" in run_audit(sqlite, "show", "e").stdout


def test_a_reused_event_id_is_exported_under_distinct_ids_and_not_unlabelled(sqlite):
    for name, label in (("d1", "good"), ("d2", "bad")):
        store_records(sqlite, decisions=[build_decision("e", decision_id=name)])
        store_label(sqlite, name, label, build_event("e", name))
    assert "several live" in run_audit(sqlite, "label", "e", "none", exit_code=1).stderr
    assert export_labels(sqlite) == {"e": "good", "d2": "bad"}


def test_a_label_without_its_exchange_is_stored_and_reported(sqlite):
    store_records(sqlite, decisions=[build_decision("e")])
    assert "without the exchange ('e')" in run_audit(sqlite, "label", "e", "bad").stderr
    result = run_audit(sqlite, "export", "--labelled")
    assert (result.stdout, result.stderr) == ("", "Left out 1 label with no stored exchange.\n")


def test_unknown_and_ambiguous_ids_of_a_file_are_named_and_skipped(db, tmp_path):
    decisions = [build_decision(name, response_id="shared") for name in ("a", "shared")]
    replays = [build_decision("a", replay_id="r"), build_decision("only-replayed", replay_id="r")]
    store_records(db, decisions=decisions, replays=replays)
    (path := tmp_path / "labels.csv").write_text(
        "id,label\na,good\nshared,bad\nabsent,bad\nonly-replayed,bad\n"
    )
    result = run_audit(db, "label", "--file", path)
    assert result.stdout == "Stored 1 label: 1 good, 0 bad.\n"
    assert "Skipped 1 id ('shared'): several" in result.stderr
    assert "Skipped 2 ids ('absent', 'only-replayed'): no live decision" in result.stderr
    for identifier in ("shared", "absent"):
        assert (
            "no label was stored" in run_audit(db, "label", identifier, "bad", exit_code=1).stderr
        )


def test_text_in_the_id_column_is_not_quoted(sqlite, tmp_path):
    store_records(sqlite, decisions=[build_decision("a")])
    (path := tmp_path / "labels.csv").write_text("id,answer,label\na,Your PIN is 1234,good\n")
    result = run_audit(sqlite, "label", "--file", path, "--id-column", "answer", exit_code=1)
    assert "Skipped 1 id (the id on line 2)" in result.stderr
    assert "PIN" not in result.stderr


def test_opposite_labels_under_two_ids_of_one_answer_store_nothing(sqlite, tmp_path):
    store_records(sqlite, decisions=[build_decision("a"), build_decision("e", response_id="r")])
    (path := tmp_path / "labels.csv").write_text("id,label\na,good\ne,good\nr,bad\n")
    assert "opposite labels" in run_audit(sqlite, "label", "--file", path, exit_code=2).stderr
    assert "Label" not in run_audit(sqlite, "show", "a").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["label"],
        ["label", "e"],
        ["label", "e", "fine"],
        ["label", "e", "good", "--file", "labels.csv"],
        ["label", "e", "good", "--label-column", "rating"],
        ["export", "--labelled", "--format", "csv"],
        ["export", "--labelled", "--replay", "r"],
        ["prune", "--metadata", "user=ann", "--keep-labelled"],
    ],
    ids=" ".join,
)
def test_contradictory_arguments_are_rejected(sqlite, arguments):
    store_records(sqlite, decisions=[build_decision("e")])
    assert "Error" in run_audit(sqlite, *arguments, exit_code=2).stderr


def test_the_export_applies_the_filters_across_pages(db, monkeypatch):
    monkeypatch.setattr("scoregate_processor.audit.label_store._EXPORT_PAGE_ROW_COUNT", 2)
    for day in range(1, 6):
        store_labelled(db, f"e{day}", at=f"2026-01-0{day}T00:00:00Z", metadata={"odd": day % 2})
    store_records(db, decisions=[build_decision("unlabelled")])
    assert [*export_labels(db)] == ["e1", "e2", "e3", "e4", "e5"]
    assert [*export_labels(db, "--metadata", "odd=1", "--since", "2026-01-03")] == ["e3", "e5"]
    assert [*export_labels(db, "--until", "2026-01-03")] == ["e1", "e2"]


def test_the_export_has_one_line_and_one_label_for_each_event(sqlite):
    store_records(sqlite, decisions=[build_decision("e")])
    fields = json.loads(build_event("e", label="good", metadata={"user": 2**70}))
    store_label(sqlite, "e", "bad", b"\0\0\0\0\7" + json.dumps(fields, indent=1).encode())
    [line] = export_lines(sqlite, "--labelled")
    assert (line.count(b'"label"'), json.loads(line)["label"]) == (1, "bad")
    assert str(2**70).encode() in line


def test_an_erasure_deletes_the_label_and_every_copy_of_the_exchange(db):
    store_labelled(db, "erased", metadata={"user": "ann"})
    store_labelled(db, "kept", metadata={"user": "bob"})
    for flags in (["--dry-run"], []):
        output = run_audit(db, "prune", "--metadata", "user=ann", *flags).stdout
        assert output.endswith("receipts: 0, labelled exchanges: 1.\n")
    assert export_labels(db) == {"kept": "bad"}
    assert run_audit(db, "prunes").stdout.split()[-4:] == ["1", "0", "0", "1"]
    with open_database(db) as database, database.open_connection() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM audit_exchanges").scalar() == 1
    if db.startswith("sqlite"):
        path = Path(db.removeprefix("sqlite:///"))
        content = b"".join(file.read_bytes() for file in path.parent.glob("audit.db*"))
        assert (b"canary of kept" in content, b"canary of erased" in content) == (True, False)


def test_pruning_by_age_can_keep_the_labelled_decisions(db):
    store_labelled(db, "labelled")
    store_records(db, decisions=[build_decision("unlabelled")])
    run_audit(db, "prune", "--before", "2026-02-01", "--keep-labelled")
    assert (export_event_ids(db), export_labels(db)) == (["labelled"], {"labelled": "bad"})
    run_audit(db, "prune", "--before", "2026-02-01")
    assert (export_event_ids(db), export_labels(db)) == ([], {})


def test_no_exchange_is_stored_for_a_decision_that_was_pruned_meanwhile(db):
    store_records(db, decisions=[build_decision("e")])
    run_audit(db, "prune", "--before", "2026-02-01")
    with open_database(db) as database:
        assert store_labels(database, [StoredLabel(1, "bad")], {1: build_event("e")}) == []
        with database.open_connection() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM audit_exchanges").scalar() == 0
