"""Fits the number of in-flight requests to the process's own CPU. Pure."""

_MAX_LAG_SECONDS = 0.25  # hundreds of streams cause less, and their reads then grow to match
_SUSTAINED_LAG_SECONDS = 1  # shorter lag is a burst or a garbage collection
_MIN_CONCURRENCY_LIMIT = 32
_DECREASE_FACTOR = 0.8
_INCREASE_FACTOR = 1.02  # per sample, so the limit recovers within a few seconds


class EventLoopLimit:
    """An overloaded event loop is slow even to refuse, so `max_requests` alone acts too late."""

    def __init__(self, max_requests: int) -> None:
        self.concurrency_limit: float = max_requests
        self._max_requests = max_requests
        self._sustained_lag_seconds = 0.0
        self._previous_request_count = 0

    def record_lag(self, lag_seconds: float, request_count: int) -> None:
        """Adjust `concurrency_limit` from one sample of the event loop's lag.

        While `lag_seconds` is below 0.25, raise the limit towards `max_requests`. After 1 s of
        sustained lag, lower it to 80% of `request_count`, but not below 32.
        """
        is_draining = request_count < self._previous_request_count
        self._previous_request_count = request_count
        limit = self.concurrency_limit
        if lag_seconds < _MAX_LAG_SECONDS:
            self._sustained_lag_seconds = 0
            self.concurrency_limit = min(self._max_requests, limit * _INCREASE_FACTOR + 1)
        elif not is_draining:  # answering all pending requests after a rebalance also causes lag
            # A single long pause is not an overload, so each sample counts the same.
            self._sustained_lag_seconds += _MAX_LAG_SECONDS
            if self._sustained_lag_seconds >= _SUSTAINED_LAG_SECONDS or limit < self._max_requests:
                reduced_limit = max(_MIN_CONCURRENCY_LIMIT, request_count * _DECREASE_FACTOR)
                self.concurrency_limit = min(limit, reduced_limit)
