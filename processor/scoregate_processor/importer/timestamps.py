"""Parses the timestamps of logs. An ambiguous timestamp is an error."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.errors import InputError

# The years 2001 to 2099. No number is in this range in two units.
_MIN_EPOCH_SECONDS, _MAX_EPOCH_SECONDS = 1_000_000_000, 4_102_444_800
_UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)
_NUMBER = re.compile(r"\d+(\.\d+)?(E\+?\d+)?", re.ASCII)
# BigQuery ends a time with ` UTC`, Snowflake with ` -0800`, and Go with ` -0800 PST` or
# ` +0400 +04`, which a reading of its monotonic clock may follow.
_ISO_TIME = re.compile(
    r"(?P<local>\d{4}-\d\d-\d\d(?:[T ][\d:.,]+)?) ?"
    r"(?:(?P<offset>[+-][\d:]+)(?: [A-Z]{3,5}| [+-]\d+)?|(?P<utc>Z|UTC|GMT))?"
    r"(?: M=[+-][\d.]+)?",
    re.ASCII,
)
_RESPONSE_TIME_KEYS = ("created", "created_at", "createTime", "create_time")


def parse_timestamp(value: Any, timezone: tzinfo | None) -> datetime:
    """Return the time in UTC. `timezone` applies to a time that has no offset."""
    try:
        if isinstance(value, int | float):
            return _convert_epoch(value)
        text = value.strip().upper() if isinstance(value, str) else ""
        if match := _ISO_TIME.fullmatch(text):
            offset = "Z" if match["utc"] else match["offset"] or ""
            time = datetime.fromisoformat(match["local"] + offset)
            return (time if offset else _apply_timezone(time, timezone)).astimezone(UTC)
        if _NUMBER.fullmatch(text):
            return _convert_epoch(float(text))
    except InputError:
        raise
    except ValueError, OverflowError:
        pass
    raise InputError("the timestamp is not a Unix time or of the form 2027-01-04T12:00:00Z")


def read_response_time(response: Body) -> datetime | None:
    """Return the provider's own time. Some servers send a placeholder, such as 0."""
    for key in _RESPONSE_TIME_KEYS:
        if key in response:
            with suppress(InputError):
                return parse_timestamp(response[key], None)
    return None


def _convert_epoch(number: float) -> datetime:
    for units_per_second in _UNITS_PER_SECOND:
        if _MIN_EPOCH_SECONDS <= (seconds := number / units_per_second) < _MAX_EPOCH_SECONDS:
            return datetime.fromtimestamp(seconds, UTC)
    raise InputError("the timestamp is not a Unix time between the years 2001 and 2099")


def _apply_timezone(local_time: datetime, timezone: tzinfo | None) -> datetime:
    if timezone is None:
        raise InputError("the timestamp has no UTC offset; pass --timezone, such as --timezone UTC")
    time = local_time.replace(tzinfo=timezone)
    if time.utcoffset() != time.replace(fold=1).utcoffset():
        raise InputError(f"the timestamp is ambiguous, because the clocks changed in {timezone}")
    return time
