from scoregate_processor.client.event_loop_limit import EventLoopLimit


def compute_limit(lags_seconds, request_counts=None):
    limit = EventLoopLimit(4096)
    request_counts = request_counts or [500] * len(lags_seconds)
    for lag_seconds, request_count in zip(lags_seconds, request_counts, strict=True):
        limit.record_lag(lag_seconds, request_count)
    return limit.concurrency_limit


def test_bursts_and_single_pauses_do_not_lower_the_limit():
    assert compute_limit([0.9, 0.9, 0.9, 0, 0.9, 0.9]) == 4096
    assert compute_limit([30]) == 4096


def test_lag_while_requests_drain_does_not_lower_the_limit():
    assert compute_limit([0.3] * 4, [509, 508, 507, 506]) == 4096


def test_sustained_lag_lowers_the_limit_below_the_request_count():
    assert compute_limit([0.3] * 4) == 400
    assert compute_limit([0.3] * 4, [1] * 4) == 32


def test_limit_recovers_without_lag():
    assert compute_limit([0.3] * 4 + [0] * 120) == 4096
