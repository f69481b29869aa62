"""Decides whether and when to repeat a request, by the same headers as OpenAI's SDK."""

import math
import random
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

MAX_ATTEMPTS = 3
# One response cannot take an endpoint out of use for longer than this.
MAX_PAUSE_SECONDS = 120.0
_INITIAL_BACKOFF_SECONDS = 0.2


def is_retryable(status: int, headers: Mapping[str, str], error_code: str | None) -> bool:
    if (directive := headers.get("x-should-retry")) in ("true", "false"):
        return directive == "true"
    if error_code == "insufficient_quota":  # a 429 that lasts until the account is paid
        return False
    return status in (408, 409, 429) or status >= 500


def parse_retry_delay(headers: Mapping[str, str], now: float) -> float:
    """Return the seconds that `retry-after-ms` or `retry-after` asks for, or 0 if neither does."""
    for name, unit_seconds in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        with suppress(ValueError, OverflowError):
            date = parsedate_tz(value)
            delay_seconds = mktime_tz(date) - now if date else float(value) * unit_seconds
            if 0 <= delay_seconds < math.inf:
                return delay_seconds
    return 0.0


def compute_backoff_seconds(attempt_index: int) -> float:
    return _INITIAL_BACKOFF_SECONDS * 2.0**attempt_index * random.uniform(0.5, 1)
