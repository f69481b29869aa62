from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scoregate_processor.importer.timestamps import parse_timestamp
from scoregate_schemas.errors import InputError

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize(
    "value",
    [
        *(1799064000, 1799064000.0, "1799064000", "1.799064E9", " 1799064000000 "),
        *("2027-01-04T12:00:00Z", "2027-01-04t12:00:00z", "2027-01-04T12:00:00.000000000Z"),
        *("2027-01-04T13:00:00+01:00", "2027-01-04T17:30:00+0530", "2027-01-04T12:00Z"),
        *("2027-01-04 12:00:00+00", "2027-01-04 12:00:00 UTC", "2027-01-04 12:00:00.000 Z"),
        *("2027-01-04 04:00:00.000 -0800", "2027-01-04 04:00:00 -0800 PST"),
        *("2027-01-04 16:00:00 +0400 +04", "2027-01-04 12:00:00 +0000 UTC m=+0.01"),
        "2027-01-04 13:00:00,000",
    ],
)
def test_each_form_gives_the_same_time(value):
    time = parse_timestamp(value, PARIS)
    assert (time, time.tzinfo) == (NOON, UTC)


@given(st.integers(10**12, 4 * 10**12), st.sampled_from([1, 10**3, 10**6]))
def test_the_unit_of_a_unix_time_follows_from_its_magnitude(milliseconds, factor):
    expected = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
    assert parse_timestamp(milliseconds * factor, None) == expected


@pytest.mark.parametrize(
    "value",
    [
        *(0, True, -1799064000, 20270104, 20270104120000, 46391.5, "1e999", 10**400, [], ""),
        *("04/01/2027 12:00", "2027-01-04 12:00:00 CST", "2027-13-04T12:00:00Z"),
        "0001-01-01T00:00:00+01:00",
    ],
)
def test_other_values_are_rejected(value):
    with pytest.raises(InputError, match="is not a Unix time"):
        parse_timestamp(value, UTC)


@pytest.mark.parametrize("value", ["2027-01-04 12:00:00", "2027-01-04"])
def test_a_local_time_needs_a_zone(value):
    with pytest.raises(InputError, match="--timezone"):
        parse_timestamp(value, None)


@pytest.mark.parametrize("value", ["2026-10-25 02:30:00", "2026-03-29 02:30:00"])
def test_a_repeated_or_skipped_local_time_is_rejected(value):
    with pytest.raises(InputError, match="clocks changed in Europe/Paris"):
        parse_timestamp(value, PARIS)
