import io
import json
import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from deltalake import DeltaTable
from deltalake.table import TableOptimizer

from scoregate_processor.archive import appender, prune, tables
from scoregate_processor.archive.compaction import Compactor
from scoregate_processor.archive.store import Archive, ConflictError
from scoregate_processor.cli import main
from scoregate_processor.storage.errors import TransientStoreError
from scoregate_schemas.codec import get_utc_now
from tests.support.archive import archive_records, build_record, read_column
from tests.support.audit import build_decision, build_receipt
from tests.support.events import build_event
from tests.support.s3 import s3, s3_server  # noqa: F401

USER = "canary-user"
ERASE = "prune", "--metadata", f"user={USER}"


def run_audit(url, *arguments, exit_code=0, **settings):
    command = ["audit", *arguments, "--archive", str(url)]
    result = CliRunner().invoke(main, command, catch_exceptions=False, **settings)
    assert result.exit_code == exit_code, result.output
    return result.output


def archive_exchanges(url, users_by_event_id, **fields):
    return archive_records(
        url,
        decisions=[
            build_decision(event_id, metadata={"user": user}, **fields)
            for event_id, user in users_by_event_id.items()
        ],
        responses=[
            build_event(event_id, metadata={"user": user}, **fields)
            for event_id, user in users_by_event_id.items()
        ],
        receipts=[build_receipt(event_id) for event_id in users_by_event_id],
    )


def list_event_ids(url):
    [event_ids] = {
        tuple(read_column(url, table, "event_id")) for table in ("decisions", "events", "receipts")
    }
    return list(event_ids)


def read_files(directory):
    return {str(path): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def find_canaries(contents_by_path):
    """Return the paths that hold a canary, also in compressed columns."""
    return [
        path
        for path, data in contents_by_path.items()
        if "canary"
        in repr(pq.read_table(io.BytesIO(data)).to_pylist() if data[:4] == b"PAR1" else data)
    ]


@pytest.mark.parametrize("is_s3", [False, True])
def test_an_erasure_leaves_no_copy_in_any_file(is_s3, tmp_path, request):
    server = request.getfixturevalue("s3") if is_s3 else None
    url = server.create_url() if server else str(tmp_path)
    read_objects = server.read_objects if server else read_files
    archive_exchanges(url, {"canary-1": USER, "kept-1": "other"})
    archive_exchanges(url, {"canary-2": ["other", USER], "kept-2": "other"})
    assert Compactor(Archive(url), tables.DECISIONS).compact_files() == 2
    if not is_s3:  # as a killed sink leaves them
        path = next(tmp_path.glob("events/*/*.parquet"))
        shutil.copy(path, path.with_name("uncommitted.parquet"))
        shutil.copy(path, path.with_name("incomplete.parquet#1"))

    counts = "decisions: 2, receipts: 2, events: 2.\n"
    assert run_audit(url, *ERASE, "--dry-run") == f"Would delete {counts}"
    assert find_canaries(read_objects(url))
    assert run_audit(url, *ERASE) == f"Deleted {counts}"
    assert list_event_ids(url) == ["kept-1", "kept-2"]
    assert find_canaries(read_objects(url)) == []
    [_, run] = run_audit(url, "prunes").splitlines()
    assert run.split()[2:] == ["-", "user", "2", "2", "2"]


def test_an_erasure_covers_late_and_repeated_records_but_not_later_traffic(tmp_path):
    now = get_utc_now()
    earlier, later = (now - timedelta(hours=1)).isoformat(), (now + timedelta(hours=1)).isoformat()
    undated_event = build_event("canary-undated", metadata={"user": USER})
    undated_decision = build_decision("canary-undated", metadata={"user": USER})
    archive_records(tmp_path, decisions=[undated_decision], responses=[undated_event])
    run_audit(tmp_path, *ERASE)

    archive_exchanges(tmp_path, {"canary-late": USER, "kept": "other"}, created_at=earlier)
    archive_records(
        tmp_path,
        decisions=[build_decision("canary-undated", at=later, metadata={"user": USER})],
        responses=[build_record("responses", undated_event, timestamp=2**42)],
        receipts=[build_receipt("canary-undated")],
    )
    assert find_canaries(read_files(tmp_path)) == []
    archive_exchanges(tmp_path, {"new": USER}, created_at=later, at=later)
    assert list_event_ids(tmp_path) == ["kept", "new"]


def test_a_batch_that_is_being_written_during_an_erasure_is_filtered(tmp_path, monkeypatch):
    archive_records(tmp_path)
    append_batch = appender.append_batch

    def erase_before_commit(*arguments):
        monkeypatch.undo()
        run_audit(tmp_path, *ERASE)
        append_batch(*arguments)

    monkeypatch.setattr(appender, "append_batch", erase_before_commit)
    decisions = [build_decision("canary", metadata={"user": USER}), build_decision("kept")]
    archive_records(tmp_path, decisions=decisions)
    assert read_column(tmp_path, "decisions", "event_id") == ["kept"]
    assert find_canaries(read_files(tmp_path)) == []


def test_a_receipt_that_precedes_its_erased_decision_is_deleted(tmp_path):
    archive_records(tmp_path, receipts=[build_receipt("canary"), build_receipt("kept")])
    run_audit(tmp_path, *ERASE)
    archive_records(tmp_path, decisions=[build_decision("canary", metadata={"user": USER})])
    assert read_column(tmp_path, "receipts", "event_id") == ["kept"]
    assert find_canaries(read_files(tmp_path)) == []


def test_a_compaction_whose_input_is_purged_leaves_no_erased_row(tmp_path, monkeypatch):
    archive_exchanges(tmp_path, {"canary": USER})
    [path] = tmp_path.glob("decisions/*/*.parquet")
    content = path.read_bytes()
    archive_exchanges(tmp_path, {"kept": "other"})
    compact = TableOptimizer.compact

    def erase_between_inputs(*arguments, **settings):
        monkeypatch.undo()
        run_audit(tmp_path, *ERASE)
        path.with_name("first-output.parquet").write_bytes(content)
        return compact(*arguments, **settings)

    monkeypatch.setattr(TableOptimizer, "compact", erase_between_inputs)
    with pytest.raises(TransientStoreError, match="not found"):
        Compactor(Archive(str(tmp_path)), tables.DECISIONS).compact_files()
    assert find_canaries(read_files(tmp_path)) == []


def test_a_compaction_from_before_a_prune_cannot_commit(tmp_path, monkeypatch):
    """A purge may have deleted the file that it would add."""
    for event_id in "a", "b":
        archive_records(tmp_path, decisions=[build_decision(event_id)])
    compact = TableOptimizer.compact

    def prune_before_commit(*arguments, **settings):
        monkeypatch.undo()
        run_audit(tmp_path, *ERASE)
        return compact(*arguments, **settings)

    monkeypatch.setattr(TableOptimizer, "compact", prune_before_commit)
    with pytest.raises(ConflictError):
        Compactor(Archive(str(tmp_path)), tables.DECISIONS).compact_files()
    assert len([*tmp_path.glob("decisions/*/*.parquet")]) == 2


@pytest.mark.parametrize("arguments", [ERASE, ("prune", "--before", "2026-02-01")])
def test_a_sink_that_appends_during_every_deletion_fails_none(tmp_path, monkeypatch, arguments):
    monkeypatch.setattr(prune, "_MAX_DELETED_ROWS", 2)
    old = [build_decision(f"e{index}", metadata={"user": USER}) for index in range(3)]
    archive_records(tmp_path, decisions=old)
    delete = DeltaTable.delete

    def append_before_commit(*arguments, **settings):
        archive_records(tmp_path, decisions=[build_decision("new", at=get_utc_now().isoformat())])
        return delete(*arguments, **settings)

    monkeypatch.setattr(DeltaTable, "delete", append_before_commit)
    assert "decisions: 3," in run_audit(tmp_path, *arguments)
    assert set(read_column(tmp_path, "decisions", "event_id")) == {"new"}


def test_before_deletes_by_age_and_kafka_does_not_restore_it(tmp_path):
    times = {"canary-1": "2026-01-03T12:00:00Z", "canary-2": "2026-01-04T11:59:59.999999Z"}
    times["kept"] = "2026-01-04T12:00:00Z"
    records = {
        "decisions": [build_record("decisions", build_decision(e, at=t)) for e, t in times.items()],
        "receipts": [build_record("receipts", build_receipt(e, at=t)) for e, t in times.items()],
        "responses": [
            build_record("responses", build_event("canary-1"), timestamp=1000),
            build_record("responses", build_event("kept")),
        ],
    }
    archive_records(tmp_path, **records)
    output = run_audit(tmp_path, "prune", "--before", times["kept"])
    assert output == "Deleted decisions: 2, receipts: 2, events: 1.\n"
    archive_records(tmp_path, **records)
    assert list_event_ids(tmp_path) == ["kept"]
    assert find_canaries(read_files(tmp_path)) == []


def test_a_mistyped_archive_is_not_created(tmp_path):
    assert "has no table decisions" in run_audit(tmp_path / "typo", *ERASE, exit_code=2)
    assert "has no table" in run_audit(tmp_path / "typo", "export", "--until", "1m", exit_code=2)
    assert not (tmp_path / "typo").exists()
    (tmp_path / "file").touch()
    assert "is a file" in run_audit(tmp_path / "file", *ERASE, exit_code=2)


def test_prune_says_which_of_two_configured_stores_it_left(tmp_path):
    archive_records(tmp_path)
    output = run_audit(tmp_path, *ERASE, env={"SCOREGATE_DB": f"sqlite:///{tmp_path}/audit.db"})
    assert "The database is unchanged" in output


def test_an_erasure_keeps_other_records_at_the_same_offsets_of_a_recreated_topic(tmp_path):
    records = [
        build_record("decisions", build_decision(user, metadata={"user": user}), **position)
        for user, position in (
            (USER, {"offset": 1, "timestamp": 1000}),
            ("kept", {"offset": 1, "timestamp": 2000}),
            (USER, {"offset": 2, "timestamp": 3000}),
        )
    ]
    archive_records(tmp_path, decisions=records)
    assert "decisions: 2," in run_audit(tmp_path, *ERASE)
    assert read_column(tmp_path, "decisions", "event_id") == ["kept"]


@pytest.mark.parametrize(
    "fields",
    [
        {"metadata": {"user": USER}},
        {"event_id": [], "request": {"user": USER}, "response": {}},
        {"event_id": "e", "metadata": {"user": USER}, "response": {"text": "x" * 2**23}},
    ],
)
def test_an_erasure_finds_an_event_that_has_no_id_or_is_too_large(tmp_path, fields):
    archive_records(tmp_path, responses=[json.dumps(fields).encode()])
    assert "events: 1." in run_audit(tmp_path, *ERASE)
    assert find_canaries(read_files(tmp_path)) == []


def test_the_receipts_of_an_event_id_that_another_user_has_are_kept(tmp_path):
    erased = build_decision("shared", metadata={"user": USER})
    other = build_decision("shared", decision_id="other")
    archive_records(tmp_path, decisions=[erased, other], receipts=[build_receipt("shared")])
    assert "decisions: 1, receipts: 0," in run_audit(tmp_path, *ERASE)
    archive_records(tmp_path, decisions=[erased], receipts=[build_receipt("shared")])
    assert read_column(tmp_path, "decisions", "decision_id") == ["other"]
    assert read_column(tmp_path, "receipts", "event_id") == ["shared", "shared"]


def test_an_erasure_warns_of_decisions_that_lack_the_requests_metadata(tmp_path):
    archive_records(tmp_path, decisions=[build_decision("e", scorer_version="0.1.0")])
    assert "archive holds decisions of scorer 0.1" in run_audit(tmp_path, *ERASE)
