"""Parses a timestamp, a date or an age that a user typed."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from scoregate_schemas.errors import InputError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_duration(text: str) -> timedelta | None:
    """Return None unless `text` is a duration such as `7d`."""
    if match := re.fullmatch(r"(?P<amount>\d+(?:\.\d+)?)(?P<unit>[smhdw])", text.strip()):
        with suppress(OverflowError):
            return timedelta(**{_UNITS[match["unit"]]: float(match["amount"])})
    return None


def parse_time(text: str, now: datetime) -> datetime:
    """Return the time in UTC. A date, or a time without an offset, is read as UTC."""
    text = text.strip()
    with suppress(ValueError, OverflowError):
        if (age := parse_duration(text)) is not None:
            return now - age
        if re.match(r"\d{4}-\d\d-\d\d", text):  # Python would read the number 20270104 as a date
            time = datetime.fromisoformat(text.upper())
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    raise InputError(
        f"{text!r} is not a time (2027-01-04T12:00:00Z), a date (2027-01-04) "
        "or an age (90s, 15m, 24h, 7d, 2w)"
    )
