import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.archive import body_template, tables
from scoregate_processor.archive.appender import (
    ConsumedRow,
    PartitionProgress,
    TableAppender,
    select_new_rows,
)
from scoregate_processor.archive.store import Archive, ConflictError
from scoregate_schemas.errors import InputError, ScoregateError
from tests.support.archive import (
    archive_records,
    build_record,
    convert_values,
    open_store,
    read_column,
)
from tests.support.audit import build_decision
from tests.support.s3 import SECRET_KEY, s3, s3_server  # noqa: F401


@pytest.fixture(params=["directory", "s3"])
def url(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3").create_url()
    return str(tmp_path / "an archive%20é")


def build_records(offsets, timestamp=1000):
    return [
        build_record("decisions", build_decision(f"e{n}"), offset=n, timestamp=timestamp)
        for n in offsets
    ]


@given(st.lists(st.integers(0, 5), min_size=1), st.data())
def test_any_redelivery_selects_each_record_once(timestamps, data):
    log = [ConsumedRow("t", 0, 2 * n, time, (n,)) for n, time in enumerate(timestamps)]
    progress, rows = {("t", 0): PartitionProgress()}, []
    for is_last in False, False, False, True:
        start = data.draw(st.integers(0, len(rows)))
        end = len(log) if is_last else data.draw(st.integers(start, len(log)))
        rows += select_new_rows(log[start:end], progress)
    assert [row[0] for row in rows] == list(range(len(log)))
    assert [row[-1] for row in rows] == [max(timestamps[: n + 1]) for n in range(len(log))]


@given(
    st.text("ab", min_size=1),
    st.text("ab", min_size=1, max_size=2),
    st.lists(st.text("ab\1\2\3\4", max_size=3), min_size=3, max_size=3),
)
def test_a_template_restores_its_body(body, details, ids):
    template = body_template.build_template(body, details, *ids)
    assert body_template.restore_body(template, [details, *ids]) == body


def test_of_two_writers_from_one_snapshot_the_second_fails_and_then_skips(url):
    store = open_store(url)
    appender = TableAppender(Archive(url), tables.DECISIONS)
    records = convert_values(store, decisions=build_records(range(4)))["decisions"]

    def write_concurrently(_, rows):
        store.store_rows({"decisions": records[:2]}, [])
        return rows

    with pytest.raises(ConflictError):
        appender.append_records(records, write_concurrently)
    assert appender.append_records(records, lambda _, rows: rows) == (2, 2)
    assert read_column(url, "decisions", "kafka_offset") == [0, 1, 2, 3]


def test_sinks_that_start_at_once_get_one_table_and_one_group(url):
    with ThreadPoolExecutor(3) as pool:
        groups = set(pool.map(lambda _: open_store(url).open(), range(3)))
    assert groups == {open_store(url).open()}
    assert DeltaTable(f"{url}/decisions", storage_options={"allow_http": "true"}).version() == 0


def test_the_records_of_a_recreated_topic_are_not_taken_for_duplicates(tmp_path):
    archive_records(tmp_path, decisions=build_records(range(5)))
    for _ in range(2):
        archive_records(tmp_path, decisions=build_records(range(2), timestamp=2000))
    assert read_column(tmp_path, "decisions", "kafka_offset") == [0, 0, 1, 1, 2, 3, 4]


def test_progress_outlasts_checkpoints_and_the_expiry_of_the_log(tmp_path):
    archive_records(tmp_path, decisions=build_records(range(3)))
    table = DeltaTable(tmp_path / "decisions")
    table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    table.create_checkpoint()
    table.cleanup_metadata()
    assert not (tmp_path / f"decisions/_delta_log/{1:020}.json").exists()
    archive_records(tmp_path, decisions=build_records(range(4)))
    assert read_column(tmp_path, "decisions", "kafka_offset") == [0, 1, 2, 3]


def test_extreme_values_are_stored_and_the_published_bytes_are_exact(tmp_path):
    values = [
        build_decision("early", at="0001-01-01T00:00:00+14:00", created_at="1970-01-01T00:00:00Z"),
        build_decision("late", at="9999-12-31T23:59:59-14:00"),
        build_decision("\0\ud83d", metadata={"id": 2**80, "": {"a": [1, None, [2.5]]}}),
        build_decision("", source={"topic": "t", "partition": -1, "offset": 2**63}),
        build_decision("e", "block", details={"metrics": {"bleu": 2**63, "coherence": "high"}}),
        build_decision("f", details={"metrics": [], "assertions": 1, "failures": {}}),
    ]
    events = [b"", b"\xff", b'{"event_id": 7, "metadata": {"user": "u"}}']
    archive_records(
        tmp_path,
        decisions=values,
        responses=[build_record("responses", value, timestamp=-1) for value in events],
    )
    archive = Archive(str(tmp_path))
    query = f"SELECT body_template, {', '.join(body_template.COLUMNS)} FROM t ORDER BY kafka_offset"
    rows = archive.read_rows(query, t=archive.load_table(tables.DECISIONS))
    assert [body_template.restore_body(row[0], row[1:]).encode() for row in rows] == values
    assert [("id", str(2**80))] in [m[-1:] for m in read_column(tmp_path, "decisions", "metadata")]
    assert read_column(tmp_path, "events", "event") == sorted(events)
    assert read_column(tmp_path, "events", "metadata") == [[], [], [("user", "u")]]
    assert read_column(tmp_path, "events", "date")[0] == datetime.fromtimestamp(0, UTC).date()


def test_a_sink_does_not_write_to_a_deleted_archive(tmp_path):
    store = open_store(tmp_path / "archive")
    shutil.rmtree(tmp_path / "archive")
    with pytest.raises(ScoregateError, match="removed or replaced"):
        store.store_rows(convert_values(store, decisions=build_records([0])), [])


def test_a_foreign_table_and_a_later_schema_are_refused(tmp_path):
    write_deltalake(tmp_path / "a/policies", tables.RECEIPTS.schema.empty_table())
    with pytest.raises(ScoregateError, match="is not a table of Scoregate"):
        open_store(tmp_path / "a")
    archive_records(tmp_path / "b")
    DeltaTable(tmp_path / "b/decisions").alter.set_table_properties(
        {"scoregate.schemaVersion": "2"}, raise_if_not_exists=False
    )
    with pytest.raises(ScoregateError, match="upgrade Scoregate"):
        open_store(tmp_path / "b")


@pytest.mark.parametrize(
    "bad_url",
    ["", "gs://b/p", "s3://", "s3:/b/p", "s3:b", "s3://b/p//q", "s3://key:canary@bucket/p"],
)
def test_an_unsupported_url_is_refused_without_being_quoted(bad_url):
    with pytest.raises(InputError, match=r"a directory or s3://BUCKET/PREFIX$"):
        Archive(bad_url)


def test_a_panic_of_the_engine_is_an_error_that_ends_the_sink(tmp_path):
    with pytest.raises(ScoregateError, match="the Delta engine failed") as error:
        archive_records(tmp_path / "a[1]", decisions=build_records([0]))
    assert error.type is ScoregateError


def test_errors_that_no_retry_ends_name_their_cause(s3, monkeypatch):  # noqa: F811
    with pytest.raises(ScoregateError, match="bucket does not exist") as missing:
        open_store("s3://no-such-bucket/archive")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY + "x")
    with pytest.raises(ScoregateError, match="refuses the credentials") as denied:
        open_store(s3.create_url())
    assert missing.type is denied.type is ScoregateError
    assert SECRET_KEY not in str(denied.value)
