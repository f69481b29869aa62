from scoregate_processor.client.circuit_breaker import CircuitBreaker


def build_breaker(timeout_count):
    breaker = CircuitBreaker()
    for _ in range(timeout_count):
        breaker.record_timeout(published_at=80, now=100)
    return breaker


def test_five_consecutive_timeouts_leave_one_probe_per_second():
    assert build_breaker(4).should_admit(100)
    breaker = build_breaker(5)
    results = [breaker.should_admit(now) for now in (100.5, 101, 101.5, 102)]
    assert results == [False, True, False, True]


def test_any_decision_closes_the_breaker_and_resets_the_count():
    breaker = build_breaker(9)
    breaker.record_success(100)
    breaker.record_timeout(published_at=101, now=121)
    assert breaker.should_admit(121)


def test_timeouts_do_not_count_while_decisions_arrive():
    breaker = CircuitBreaker()
    breaker.record_success(90)
    for _ in range(100):
        breaker.record_timeout(published_at=80, now=100)
    assert not breaker.is_open
