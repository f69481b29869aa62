"""Deterministic simulations of callers, a provider and workers around an `AdmissionController`."""

import heapq
import itertools
from collections import deque
from dataclasses import dataclass, field
from random import Random

import pytest

from scoregate_processor.client.admission_controller import (
    AdmissionController,
    AdmissionLimits,
    OverloadedError,
)

TIMEOUT_SECONDS = 20
STEP_SECONDS = 0.05


@dataclass
class SimulationResult:
    refusal_times: list = field(default_factory=list)
    waits: list = field(default_factory=list)
    timeout_times: list = field(default_factory=list)
    has_breaker_opened: bool = False


def simulate_load(
    get_request_rate,
    get_capacity,
    *,
    provider_seconds=0,
    get_check_seconds=lambda now: 0,
    worker_shares=(1,),
    is_worker_paused=lambda index, now: False,
    duration_seconds=120,
):
    """Both rates are functions of time. Each worker gets equal load, and its share of capacity."""
    now, random, result = 0.0, Random(0), SimulationResult()
    controller = AdmissionController(
        TIMEOUT_SECONDS,
        AdmissionLimits(),
        get_unpublished_bytes=lambda: 0,
        count_refusal=lambda _: None,
        clock=lambda: now,
    )
    provider_calls, serials = [], itertools.count()
    queues, work_credits = [deque() for _ in worker_shares], [0] * len(worker_shares)
    due_count = 0
    for step in range(int(duration_seconds / STEP_SECONDS)):
        now = step * STEP_SECONDS
        for index, queue in enumerate(queues):
            while queue and now - queue[0] > TIMEOUT_SECONDS:
                controller.record_timeout(queue.popleft())
                result.timeout_times.append(now)
                result.has_breaker_opened |= controller.breaker.is_open
            if is_worker_paused(index, now):
                continue
            work_credits[index] %= 1
            work_credits[index] += get_capacity(now) * worker_shares[index] * STEP_SECONDS
            while queue and work_credits[index] >= 1 and now - queue[0] >= get_check_seconds(now):
                work_credits[index] -= 1
                result.waits.append(now - queue[0])
                controller.breaker.record_success(now)
                controller.record_decision(queue.popleft())
        due_count = due_count % 1 + get_request_rate(now) * STEP_SECONDS
        pending_count = sum(map(len, queues))
        for _ in range(int(due_count)):
            try:
                reservation = controller.admit(pending_count, requires_decision=True)
            except OverloadedError:
                result.refusal_times.append(now)
            else:
                finish_at = now + provider_seconds * random.uniform(0.5, 1.5)
                heapq.heappush(provider_calls, (finish_at, next(serials), reservation))
        while provider_calls and provider_calls[0][0] <= now:
            _, serial, reservation = heapq.heappop(provider_calls)
            with reservation:
                reservation.finish_provider_call()
            queues[serial % len(queues)].append(now)
    return result


@pytest.mark.parametrize("provider_seconds", [0, 2, 8])
@pytest.mark.parametrize("capacity", [5, 30, 500])
def test_twice_the_capacity_is_refused_before_any_paid_answer_times_out(capacity, provider_seconds):
    result = simulate_load(
        lambda now: capacity * (2 if now < 90 else 0.5),
        lambda _: capacity,
        provider_seconds=provider_seconds,
    )
    assert not result.timeout_times
    assert len(result.waits) > 0.95 * (105 - provider_seconds) * capacity  # the workers stay busy
    assert 80 < max(result.refusal_times) < 92


def test_unequal_workers_at_twice_the_capacity_cause_no_timeout():
    result = simulate_load(lambda _: 200, lambda _: 100, worker_shares=(0.6, 0.4))
    assert not result.timeout_times


@pytest.mark.parametrize(("request_rate", "provider_seconds"), [(600, 0), (60, 30)])
def test_timeouts_end_if_the_overload_was_admitted_before_it_showed(request_rate, provider_seconds):
    result = simulate_load(
        lambda _: request_rate,
        lambda _: 30,
        provider_seconds=provider_seconds,
        duration_seconds=300,
    )
    assert max(result.timeout_times) < 100
    assert len(result.waits) > 0.7 * 30 * 300
    assert not result.has_breaker_opened


@pytest.mark.parametrize("provider_seconds", [0, 10])
@pytest.mark.parametrize("pause_seconds", [7, 14])
def test_rebalance_refuses_no_request(pause_seconds, provider_seconds):
    result = simulate_load(
        lambda _: 400,
        lambda now: 0 if 30 < now < 30 + pause_seconds else 1000,
        provider_seconds=provider_seconds,
    )
    assert max(result.waits) > pause_seconds - 1
    assert not result.refusal_times


@pytest.mark.parametrize("paused_count", [1, 2, 3])
def test_killed_workers_cause_no_refusal_even_with_little_spare_capacity(paused_count):
    result = simulate_load(
        lambda _: 60,
        lambda _: 66,
        worker_shares=(1 / 3,) * 3,
        is_worker_paused=lambda index, now: index < paused_count and 5 < now < 12,
    )
    assert max(result.waits) > 6
    assert not result.refusal_times


@pytest.mark.parametrize(("check_seconds", "provider_seconds"), [(8, 0), (3, 40), (0, 60)])
def test_slow_grader_or_provider_alone_refuses_no_request(check_seconds, provider_seconds):
    result = simulate_load(
        lambda _: 300,
        lambda _: 1000,
        get_check_seconds=lambda _: check_seconds,
        provider_seconds=provider_seconds,
    )
    assert not result.refusal_times


@pytest.mark.parametrize("provider_seconds", [0, 3])
@pytest.mark.parametrize("check_seconds", [7.5, 8, 12, 16])
def test_refusals_end_after_the_checks_become_slower(check_seconds, provider_seconds):
    result = simulate_load(
        lambda _: 100,
        lambda _: 1000,
        get_check_seconds=lambda now: 0 if now < 20 else check_seconds,
        provider_seconds=provider_seconds,
        duration_seconds=240,
    )
    assert max(result.refusal_times, default=0) < 140
    assert not result.timeout_times


@pytest.mark.parametrize("provider_seconds", [0, 3])
@pytest.mark.parametrize(
    ("capacity", "reduced_capacity"), [(100, 70), (100, 50), (100, 25), (2, 2)]
)
def test_queueing_in_a_long_overload_does_not_become_the_baseline(
    capacity, reduced_capacity, provider_seconds
):
    result = simulate_load(
        lambda _: 2 * capacity,
        lambda now: capacity if now < 60 else reduced_capacity,
        provider_seconds=provider_seconds,
        duration_seconds=300,
    )
    assert max(result.waits[-30 * reduced_capacity :]) < 10


def test_past_overload_does_not_limit_a_new_burst():
    result = simulate_load(
        lambda now: 20 if now < 50 else 500 if now > 100 else 0,
        lambda now: 10 if now < 100 else 400,
        duration_seconds=110,
    )
    assert 0 < max(result.refusal_times) < 50


def test_breaker_opens_without_workers_and_closes_when_they_return():
    result = simulate_load(lambda _: 50, lambda now: 0 if now < 60 else 1000)
    assert result.has_breaker_opened
    assert TIMEOUT_SECONDS < min(result.refusal_times) < max(result.refusal_times) <= 60
