"""Replay from an archive in a directory. Kafka's address is a closed port throughout."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from scoregate_processor.local.ports import iterate_free_ports
from scoregate_processor.replay.scoring_job import ScoringJob
from scoregate_schemas.errors import ScoregateError
from tests.support.archive import archive_records, build_record
from tests.support.events import build_event, write_policy
from tests.support.replay import get_counts, invoke_cli, invoke_json, write_events
from tests.support.replay_history import (
    build_events,
    collect_output,
    compact_events,
    encode_decisions,
    encode_policy,
)

EVENTS = build_events(60)


@pytest.fixture(autouse=True)
def closed_broker_port(monkeypatch):
    monkeypatch.setenv("SCOREGATE_BROKERS", f"127.0.0.1:{next(iterate_free_ports())}")


@pytest.fixture
def old_policy(tmp_path):
    return write_policy(tmp_path / "old.yaml", min_output_chars=5)


@pytest.fixture
def new_policy(tmp_path):
    return write_policy(tmp_path / "new.yaml", version="2", min_output_chars=20)


@pytest.fixture
def url(tmp_path):
    return tmp_path / "the archive 100%"


@pytest.fixture
def replay(new_policy, url):
    return "replay", "--policy", new_policy, "--archive", url


@pytest.fixture
def filled_archive(url, old_policy):
    """The events are in three files."""
    archive_records(url, decisions=encode_decisions(old_policy, EVENTS))
    for start in (0, 20, 40):
        archive_records(url, responses=EVENTS[start : start + 20])


@pytest.fixture
def before_second_batch(monkeypatch):
    """Return a function that registers a callback, which runs once in the middle of a replay."""
    score_batch, callbacks = ScoringJob.score_batch, []

    def call_and_score(job, events):
        if callbacks and (callback := callbacks.pop()):
            callback()
        return score_batch(job, events)

    monkeypatch.setattr(ScoringJob, "score_batch", call_and_score)
    return lambda callback: callbacks.extend([callback, None])


def build_dated_records(kind, values, age):
    timestamp = int((datetime.now(UTC) - age).timestamp() * 1000)
    return [build_record(kind, value, timestamp=timestamp) for value in values]


def test_first_live_decision_is_the_baseline(replay, url, old_policy, new_policy, tmp_path):
    archive_records(
        url,
        responses=[*EVENTS, *EVENTS[:10], b"nonsense"],
        decisions=[
            *encode_decisions(new_policy, EVENTS[:6], replay_id="earlier"),
            *encode_decisions(old_policy, EVENTS[:54]),
            *encode_decisions(new_policy, EVENTS[:30]),
        ],
        policies=[encode_policy(old_policy)],
    )
    output = collect_output(tmp_path, *replay)
    expected_counts = {"changed": 18, "unchanged": 36, "no_baseline": 6, "invalid": 1}
    assert get_counts(output["summary"]) == expected_counts
    assert '"source":"scoregate.responses:0:' in output["changes"]
    for text in ("min_output_chars: 5", "Soon, I hope."):
        assert text in output["report"]


def test_time_range_uses_kafka_timestamps_and_opens_no_other_file(replay, url, old_policy):
    for days, events in [(9, EVENTS[:9]), (5, EVENTS[9:30]), (0, EVENTS[30:])]:
        age = timedelta(days=days)
        times = dict.fromkeys(("created_at", "decided_at"), datetime.now(UTC) - age)
        decisions = encode_decisions(old_policy, events, **times)
        archive_records(
            url,
            responses=build_dated_records("responses", events, age),
            decisions=build_dated_records("decisions", decisions, age),
        )
    assert invoke_json(*replay, "--since", "0001-01-01", "--until", "9999-12-31")["events"] == 60
    assert invoke_json(*replay, "--until", "20d")["events"] == 0
    for table_name in ("events", "decisions"):
        first_path, _, last_path = sorted((url / table_name).glob("date=*/*.parquet"))
        first_path.unlink()
        last_path.unlink()
    output = invoke_json(*replay, "--since", "6d", "--until", "4d")
    assert get_counts(output) == {"changed": 7, "unchanged": 14}


def test_each_row_group_of_a_file_is_read(replay, url):
    archive_records(url, responses=build_events(2100))
    assert invoke_json(*replay, "--no-baseline")["events"] == 2100


def test_compaction_during_a_run_loses_no_event(replay, url, filled_archive, before_second_batch):
    def append_and_compact():
        archive_records(url, responses=[build_event("later")])
        compact_events(url)

    before_second_batch(append_and_compact)
    assert get_counts(invoke_json(*replay)) == {"changed": 20, "unchanged": 40}
    assert len(list(url.glob("events/date=*/*.parquet"))) == 1


def test_resume_after_compaction_keeps_the_first_range(
    replay, url, filled_archive, before_second_batch
):
    def raise_error():
        raise ScoregateError("interrupted")

    before_second_batch(raise_error)
    assert "interrupted" in invoke_cli(*replay, "--id", "long").stderr
    archive_records(url, responses=[build_event("later")])
    compact_events(url)
    result = invoke_cli(*replay, "--id", "long", "--json")
    assert "Resuming long" in result.stderr
    assert get_counts(json.loads(result.stdout)) == {"changed": 20, "unchanged": 40}


@pytest.mark.parametrize(("content", "cause"), [(None, "cannot find"), (b"x", "cannot use")])
def test_missing_or_damaged_file_is_an_error(replay, url, filled_archive, content, cause):
    path = next(url.glob("decisions/date=*/*.parquet"))
    path.write_bytes(content * path.stat().st_size) if content else path.unlink()
    result = invoke_cli(*replay)
    assert (result.exit_code, cause in result.stderr) == (1, True), result.output


def test_archive_without_events_is_only_a_baseline(replay, url, old_policy, tmp_path):
    archive_records(url, decisions=encode_decisions(old_policy, EVENTS))
    result = invoke_cli(*replay)
    assert (result.exit_code, "archive sink --events" in result.stderr) == (2, True)
    rewritten_events = [event.replace(b", ", b",  ", 1) for event in EVENTS]
    output = invoke_json(*replay, "--file", write_events(tmp_path / "e.jsonl", rewritten_events))
    assert get_counts(output) == {"changed": 20, "unchanged": 40}


def test_one_of_several_topics_must_be_selected(replay, url):
    records = [build_record("responses", e, topic=f"t{n % 2}") for n, e in enumerate(EVENTS)]
    archive_records(url, responses=records)
    assert "but of t0, t1" in invoke_cli(*replay).stderr
    output = invoke_json(*replay, "--no-baseline", "--responses-topic", "t1")
    assert (output["events"], "the events of t0" in output["notes"][0]) == (30, True)


def test_calibration_equals_that_of_a_file(url, filled_archive, tmp_path):
    policy = write_policy(tmp_path / "policy.yaml", thresholds={"min_faithfulness": 0.1})
    calibrate = "calibrate", "--policy", policy, "--block-rate", "30%"
    path = write_events(tmp_path / "events.jsonl", EVENTS)
    assert invoke_json(*calibrate, "--archive", url) == invoke_json(*calibrate, "--file", path)


def test_large_events_are_read_in_small_batches(replay, url, monkeypatch):
    archive_records(url, responses=[build_event(f"e{n}", query="x" * 400_000) for n in range(20)])
    score_batch, batch_sizes = ScoringJob.score_batch, []
    monkeypatch.setattr(
        ScoringJob, "score_batch", lambda job, e: batch_sizes.append(len(e)) or score_batch(job, e)
    )
    assert invoke_json(*replay, "--no-baseline", "--workers", "1")["events"] == 20
    assert max(batch_sizes) == 2


@pytest.mark.parametrize(
    ("package", "importer", "extra"),
    [("deltalake", "archive_slices", "archive"), ("distributed", "cluster.connection", "cluster")],
)
def test_module_names_its_missing_extra(monkeypatch, package, importer, extra):
    """A Dask worker imports `archive_slices` with no command line to check the extra first."""
    module_name = f"scoregate_processor.replay.{importer}"
    for name in [name for name in sys.modules if name.startswith((package, module_name))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ScoregateError, match=rf"pip install '\.\[{extra}\]'"):
        __import__(module_name)


def test_until_finds_the_late_decision_of_an_event_without_created_at(replay, url, old_policy):
    decisions = encode_decisions(old_policy, EVENTS)
    later_event = build_event("later", created_at=datetime.now(UTC).isoformat())
    archive_records(
        url,
        responses=build_dated_records("responses", EVENTS, timedelta(days=5)),
        decisions=[*decisions, *encode_decisions(old_policy, [later_event])],
    )
    assert get_counts(invoke_json(*replay, "--until", "4d")) == {"changed": 20, "unchanged": 40}


def test_a_given_topic_is_not_replaced_by_the_only_one(replay, filled_archive):
    result = invoke_cli(*replay, "--topic-prefix", "staging")
    assert result.exit_code == 2
    assert "has no events of staging.responses" in result.stderr


def test_an_invalid_record_is_no_change_in_either_direction(url, old_policy, filled_archive):
    archive_records(url, responses=[b"nonsense"])
    gates = "--max-newly-allowed", "0", "--max-newly-stopped", "0"
    assert invoke_json("replay", "--policy", old_policy, "--archive", url, *gates)["invalid"] == 1


def test_a_replay_does_not_resume_after_an_erasure(
    replay, url, filled_archive, before_second_batch
):
    def raise_error():
        raise ScoregateError("interrupted")

    before_second_batch(raise_error)
    assert invoke_cli(*replay, "--id", "r").exit_code == 1
    invoke_cli("audit", "prune", "--archive", url, "--metadata", "user=u")
    assert "another source of events" in invoke_cli(*replay, "--id", "r").stderr
