from datetime import UTC, datetime, timedelta

import pytest

from scoregate_processor.storage import watermarks
from scoregate_processor.storage.records import convert_from_microseconds, convert_to_microseconds
from scoregate_processor.storage.watermarks import Watermark, WatermarkTracker
from tests.support.audit import build_decision, run_audit, store_records

NOON = datetime(2026, 1, 4, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


@pytest.fixture(autouse=True)
def disable_waiting(monkeypatch):
    monkeypatch.setattr(watermarks, "WAIT_TIMEOUT_SECONDS", 0)


def build_watermarks(**times_by_kind):
    return [
        Watermark(f"p.{kind}", kind, convert_to_microseconds(time))
        for kind, time in times_by_kind.items()
    ]


def get_stored_until(tracker):
    return convert_from_microseconds(tracker.watermark.stored_until_us)


def test_the_watermark_is_the_last_sample_that_every_partition_has_reached():
    tracker = WatermarkTracker("t", "decisions")
    tracker.add_sample(NOON, {0: 10, 1: 10})
    tracker.advance_watermark({0: 10, 1: 9})
    assert tracker.watermark.stored_until_us == 0
    tracker.add_sample(NOON + HOUR, {0: 20, 1: 20})
    tracker.advance_watermark({0: 20, 1: 10})
    assert NOON - timedelta(seconds=5) < get_stored_until(tracker) < NOON
    tracker.add_sample(NOON + 2 * HOUR, {0: 20, 1: 20})
    tracker.advance_watermark({0: 20, 1: 20})
    assert NOON + HOUR < get_stored_until(tracker) < NOON + 2 * HOUR


def test_a_long_backlog_never_advances_the_watermark_too_far():
    tracker = WatermarkTracker("t", "decisions")
    for second in range(1, 1500):
        tracker.add_sample(NOON + timedelta(seconds=second), {0: second})
        tracker.advance_watermark({0: 0})
    tracker.add_sample(NOON + HOUR, {0: 3600})
    tracker.advance_watermark({0: 700})
    assert 690 < (get_stored_until(tracker) - NOON).total_seconds() < 700


def test_export_with_until_fails_until_decisions_and_receipts_are_stored_that_far(db):
    export = "export", "--until", "2026-01-04T13:00:00Z"
    store_records(db, decisions=[build_decision("e")])
    assert "has caught up" in run_audit(db, *export, exit_code=1).stderr

    store_records(db, build_watermarks(decisions=NOON + HOUR, receipts=NOON, replays=NOON))
    result = run_audit(db, *export, exit_code=1)
    assert "p.receipts is stored up to 2026-01-04T12:00:00Z" in result.stderr
    assert result.stdout == ""
    assert run_audit(db, *export, "--allow-incomplete").stdout.count("\n") == 1

    store_records(db, build_watermarks(decisions=NOON, receipts=NOON + HOUR))  # none decreases
    assert run_audit(db, *export).stdout.count("\n") == 1
    assert "p.replays" in run_audit(db, *export, "--replay", "r", exit_code=1).stderr
    assert "has not reached" in run_audit(db, "export", "--until", "2999-01-01", exit_code=1).stderr
