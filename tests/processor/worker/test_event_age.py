from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.worker.event_age import AppendTime, EventAgeTracker
from scoregate_schemas import Event

EPOCH = 1_800_000_000  # the producer's Unix time at monotonic time 0
SKEWS_SECONDS = [-3600, -30, 0, 30, 3600]


def estimate_age(tracker, offset, appended_at, now, skew_seconds=0):
    record = SimpleNamespace(partition=0, offset=offset, timestamp=(EPOCH + appended_at) * 1000)
    return tracker.estimate_age(record, now, EPOCH + now + skew_seconds)


def track_one_record_per_second(start_time, end_time):
    """The record at offset N is appended at time N."""
    tracker = EventAgeTracker()
    for now in range(start_time, end_time + 1):
        tracker.record_end_offsets({0: now + 1}, now + 0.1, now + 0.1)
    return tracker


@pytest.mark.parametrize("skew_seconds", SKEWS_SECONDS)
def test_age_of_a_record_appended_after_startup_ignores_clock_skew(skew_seconds, caplog):
    tracker = track_one_record_per_second(0, 100)
    for offset in (40, 99, 101):
        age = estimate_age(tracker, offset, offset, 101, skew_seconds)
        assert age == pytest.approx(101 - offset, abs=1)
    assert len(caplog.records) == (1 if skew_seconds else 0)


@pytest.mark.parametrize("skew_seconds", [-3600, -30, 0])
def test_backlog_at_startup_is_old_even_if_the_local_clock_is_behind(skew_seconds):
    tracker = track_one_record_per_second(100, 100)
    tracker.record_backlog_timestamp((EPOCH + 100) * 1000, 100)
    assert estimate_age(tracker, 40, 40, 101, skew_seconds) == pytest.approx(61)


def test_recreated_topic_does_not_inherit_old_samples():
    tracker = track_one_record_per_second(0, 100)
    tracker.record_end_offsets({0: 0}, 101, 101)
    assert estimate_age(tracker, 0, 101.2, 101.3) == pytest.approx(0.1, abs=0.01)


@given(st.integers(1, 1000))
def test_discarding_old_samples_never_overestimates_an_age(offset):
    tracker = track_one_record_per_second(0, 1000)
    assert estimate_age(tracker, offset, offset, 1001, skew_seconds=5000) <= 1001 - offset


@pytest.mark.parametrize(("producer_time", "expected"), [(EPOCH + 5, 115), (None, 120)])
def test_deadline_is_the_events_remaining_timeout_on_the_local_clock(producer_time, expected):
    created_at = datetime.fromtimestamp(EPOCH, UTC)
    decide_by = created_at + timedelta(seconds=20)
    event = Event(event_id="e", response={}, created_at=created_at, decide_by=decide_by)
    assert AppendTime(100, producer_time).compute_deadline(event) == expected
