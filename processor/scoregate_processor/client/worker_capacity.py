"""Estimates how many requests the workers can decide in time. Pure: the caller passes the time.

No fixed limit works. A rebalance leaves thousands of answers pending that then clear in a second,
whereas behind a slow grader a few hundred would all time out.
"""

from collections import deque
from dataclasses import dataclass
from math import inf

# Durations are fractions of the decision timeout; the seconds are for its default of 20 s.
_WINDOW_FRACTION = 1 / 16  # 1.25 s between estimates
_QUEUEING_FRACTION = 1 / 16  # a mean wait 1.25 s above the baseline means that events are queueing
_MAX_BASELINE_FRACTION = 1 / 4  # an overload at startup must not become the baseline
# The target is 7 s of queueing. A worker drains one partition's fetch at a time, so the longest
# wait can be twice the mean.
_TARGET_QUEUEING_FRACTION = 0.35
_MIN_TARGET_QUEUEING_FRACTION = 0.2  # a few outliers must not shrink the target below 4 s
_STALE_FRACTION = 1 / 2  # once results are 10 s overdue, earlier windows no longer apply
_MAX_DRAIN_FRACTION = 2  # the limit drains any queue within 40 s, because its events expire
_RATE_DROP_RATIO = 0.8  # of the peak decision rate; a smaller drop may be noise

_HISTORY_WINDOW_COUNT = 8  # a grader's results come in bursts, so one window is too noisy
_MIN_CONCURRENCY_LIMIT = 16  # enough traffic to measure a recovery
_PROVIDER_LATENCY_WEIGHT = 0.05  # of each new sample in the moving average


@dataclass(slots=True)
class _Window:
    started_at: float
    wait_count: int = 0
    total_wait_seconds: float = 0.0
    max_wait_seconds: float = 0.0
    decided_count: int = 0
    has_refusal: bool = False


class WorkerCapacity:
    """Limits the outstanding requests: those at the provider plus those awaiting a decision.

    There is no limit until events queue. The workers are then saturated, so their decision rate is
    their capacity, and by Little's law the limit is that rate multiplied by the time that a request
    may be outstanding: the provider's latency, the baseline wait, and the target queueing time.

    Slower checks also lengthen the wait, but no limit shortens it: only the decision rate falls.
    That wait becomes the new baseline.
    """

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._baseline_seconds = timeout_seconds * _MAX_BASELINE_FRACTION
        self._provider_seconds = 0.0
        self._provider_sample_count = 0
        self._window = _Window(-inf)
        self._saturated_windows: deque[_Window] = deque(maxlen=_HISTORY_WINDOW_COUNT)
        self.reset_limit()

    def reset_limit(self) -> None:
        self._concurrency_limit = inf
        self._was_saturated = False
        self._saturated_windows.clear()
        self._over_target_since = inf
        self._peak_decision_rate = 0.0

    def should_admit(self, outstanding_count: int) -> bool:
        if outstanding_count < self._concurrency_limit:
            return True
        self._window.has_refusal = True
        return False

    def record_provider_latency(self, seconds: float) -> None:
        self._provider_sample_count += 1
        weight = max(_PROVIDER_LATENCY_WEIGHT, 1 / self._provider_sample_count)
        self._provider_seconds += weight * (seconds - self._provider_seconds)

    def record_wait(self, wait_seconds: float, now: float, *, is_decided: bool) -> None:
        if now - self._window.started_at > self._timeout_seconds * _WINDOW_FRACTION:
            self._update_limit(now)
            self._window = _Window(now)
        window = self._window
        window.wait_count += 1
        window.total_wait_seconds += wait_seconds
        window.max_wait_seconds = max(window.max_wait_seconds, wait_seconds)
        window.decided_count += is_decided

    def _update_limit(self, now: float) -> None:
        window, timeout_seconds = self._window, self._timeout_seconds
        # Under a low limit, results come in bursts that are one wait apart.
        if now - window.started_at > timeout_seconds * _STALE_FRACTION + window.max_wait_seconds:
            self.reset_limit()
            return
        mean_wait_seconds = window.total_wait_seconds / window.wait_count
        self._baseline_seconds = min(self._baseline_seconds, mean_wait_seconds)
        queueing_seconds = mean_wait_seconds - self._baseline_seconds
        if queueing_seconds <= timeout_seconds * _QUEUEING_FRACTION and not window.has_refusal:
            self.reset_limit()
        elif self._was_saturated:
            self._saturated_windows.append(window)
            self._apply_saturated_windows(now)
        else:  # the first such window may be mostly the pause of a rebalance, so it is not measured
            self._was_saturated = True

    def _apply_saturated_windows(self, now: float) -> None:
        windows = self._saturated_windows
        decision_rate = sum(w.decided_count for w in windows) / (now - windows[0].started_at)
        total_wait_seconds = sum(w.total_wait_seconds for w in windows)
        mean_wait_seconds = total_wait_seconds / sum(w.wait_count for w in windows)
        # If one worker is slower than the others, the target applies to its longer waits.
        mean_to_max_ratio = total_wait_seconds / sum(
            w.max_wait_seconds * w.wait_count for w in windows
        )
        target_wait_seconds = self._baseline_seconds + self._timeout_seconds * max(
            _MIN_TARGET_QUEUEING_FRACTION, _TARGET_QUEUEING_FRACTION * mean_to_max_ratio
        )
        # A high baseline leaves less time for queueing.
        target_wait_seconds = min(
            target_wait_seconds, (self._baseline_seconds + self._timeout_seconds) / 2
        )
        self._concurrency_limit = max(
            _MIN_CONCURRENCY_LIMIT, decision_rate * (self._provider_seconds + target_wait_seconds)
        )
        if mean_wait_seconds <= target_wait_seconds:
            self._over_target_since, self._peak_decision_rate = inf, 0.0
        else:
            self._detect_slower_checks(now, decision_rate, mean_wait_seconds)

    def _detect_slower_checks(self, now: float, decision_rate: float, wait_seconds: float) -> None:
        self._over_target_since = min(self._over_target_since, now)
        self._peak_decision_rate = max(self._peak_decision_rate, decision_rate)
        if (
            now - self._over_target_since > self._timeout_seconds * _MAX_DRAIN_FRACTION
            and decision_rate < self._peak_decision_rate * _RATE_DROP_RATIO
            and all(w.decided_count == w.wait_count for w in self._saturated_windows)
        ):
            self._baseline_seconds = wait_seconds
            self.reset_limit()
