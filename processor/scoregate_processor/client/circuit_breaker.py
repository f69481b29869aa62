"""Detects that no worker is producing decisions. Pure: the caller passes the monotonic time."""

from math import inf

_TIMEOUTS_TO_OPEN = 5
_PROBE_INTERVAL_SECONDS = 1.0


class CircuitBreaker:
    def __init__(self) -> None:
        self._timeout_count = 0
        self._last_decision_at = -inf
        self._next_probe_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._timeout_count >= _TIMEOUTS_TO_OPEN

    def has_decision_since(self, timestamp: float) -> bool:
        return self._last_decision_at >= timestamp

    def record_success(self, now: float) -> None:
        """Any decision shows that workers run, including a late one or another gateway's."""
        self._timeout_count = 0
        self._last_decision_at = now

    def record_timeout(self, published_at: float, now: float) -> None:
        """A timeout counts only if no decision arrived during the wait: slow is not down."""
        if self.has_decision_since(published_at):
            return
        if not self.is_open:
            self._next_probe_at = now + _PROBE_INTERVAL_SECONDS
        self._timeout_count += 1

    def should_admit(self, now: float) -> bool:
        """While open, admit one probe request per second."""
        if not self.is_open:
            return True
        if now < self._next_probe_at:
            return False
        self._next_probe_at = now + _PROBE_INTERVAL_SECONDS
        return True
