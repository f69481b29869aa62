"""Decisions come late, twice or never, callers disconnect, and there are too many of them."""

import asyncio
import socket
import time
from statistics import quantiles

import pytest
from aiohttp import web
from confluent_kafka.admin import NewTopic

from tests.faults.scenario import collect_statuses
from tests.support.caller import encode_chat_chunk
from tests.support.events import write_policy
from tests.support.stack import wait_until

long = pytest.mark.long


def test_late_decisions_and_disconnects_leave_receipts(scenario):
    scenario.set_policy(grader_seconds=0.01)
    worker, gateway, _ = (
        scenario.start_worker(),
        scenario.start_gateway("--timeout", 2),
        scenario.start_sink(),
    )
    scenario.start_load(request_rate=30)
    with scenario.suspend_process(worker):
        wait_until(lambda: gateway.read_metric("scoregate_gateway_breaker_open"))
    scenario.wait_for_recovery()
    scenario.count_fault("disconnects")
    scenario.grader.delay_seconds, scenario.request_load.timeout_seconds = 1, 0.5
    wait_until(
        lambda: gateway.read_metric("scoregate_gateway_requests_total", result="disconnect") > 9
    )
    scenario.stop_load()
    disconnect_count = gateway.read_metric("scoregate_gateway_requests_total", result="disconnect")
    history = scenario.verify_history()
    causes = [receipt["cause"] for receipt in scenario.stack.read_values("receipts")]
    assert "timeout" in causes
    assert 0 < causes.count("disconnect") <= disconnect_count
    assert collect_statuses(history.responses) == {0, 200, 400, 503}


@long
def test_of_two_decisions_that_differ_the_first_counts(scenario):
    """A second group, with its startup check disabled, allows everything and races the first."""
    scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()
    lenient_policy = write_policy(scenario.stack.directory / "lenient.yaml", min_output_chars=1)
    scenario.start_patched_worker(
        "import asyncio; from scoregate_processor.worker import service;"
        "service.claim_decisions_topic = lambda *_: asyncio.sleep(0)",
        *("--policy", lenient_policy, "--group", f"{scenario.stack.cluster.topic_prefix}.rival"),
    )
    scenario.count_fault("double decisions")
    scenario.start_load(request_rate=100)
    scenario.sleep_randomly(4)
    scenario.stop_load()
    wait_until(lambda: scenario.stack.fetch_lag("rival") == 0)
    history = scenario.verify_history()
    assert history.duplicate_count == len(history.events)
    assert len({(d.source, d.outcome) for d in history.decisions}) > len(history.events)


@long
def test_the_policy_changes_under_checks_in_flight(scenario):
    scenario.set_policy(grader_seconds=1)
    worker, *_ = scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()
    scenario.start_load(event_rate=100, request_rate=30)
    for version in "2345":
        scenario.count_fault("policy reload")
        scenario.set_policy(version, grader_seconds=int(version) % 2)
        wait_until(lambda v=version: worker.read_metric("scoregate_policy_info", version=v))
        scenario.sleep_randomly(0.5)
    history = scenario.verify_history()
    decisions, policies = (
        scenario.stack.read_values("decisions"),
        scenario.stack.read_values("policies"),
    )
    assert {d["policy"]["fingerprint"] for d in decisions} == {p["fingerprint"] for p in policies}
    assert len(policies) == 5
    assert not any(decision["degraded"] for decision in decisions)
    assert collect_statuses(history.responses) == {200, 400}


def measure_overload(scenario, capacity, duration_seconds, max_median_seconds):
    """Twice the capacity, then half of it. Returns what was measured."""
    scenario.count_fault("overload")
    scenario.request_load.rate, start = 2 * capacity, time.monotonic()
    time.sleep(duration_seconds)
    scenario.request_load.rate, end = capacity / 2, time.monotonic()
    scenario.sleep_randomly(5)
    responses = scenario.verify_history().responses
    steady_state = [
        response for response in responses if start + duration_seconds / 2 < response.sent_at < end
    ]
    refused = [response.latency_seconds for response in steady_state if response.status == 503]
    served = [
        response.latency_seconds for response in steady_state if response.status in (200, 400)
    ]
    served_fraction, refusal_seconds = (
        len(served) / (duration_seconds / 2) / capacity,
        quantiles(refused, n=100)[98],
    )
    recovery_seconds = (
        max(response.sent_at for response in responses if response.status == 503) - end
    )
    measured = (
        f"served {served_fraction:.0%} of {capacity:.0f}/s "
        f"in {quantiles(served)[1]:.2f} s (median), "
        f"503 in {refusal_seconds:.3f} s (p99), "
        f"last 503 {recovery_seconds:.1f} s after the load dropped"
    )
    assert served_fraction > 0.5, measured
    assert quantiles(served)[1] < max_median_seconds, measured
    assert refusal_seconds < 1, measured
    assert recovery_seconds < 2, measured
    return measured


@long
@pytest.mark.timeout(300)
@pytest.mark.parametrize("provider_seconds", [0, 4])
def test_gateway_sheds_load_when_the_workers_are_the_bottleneck(
    scenario, record_property, provider_seconds
):
    answer_at_once = scenario.provider.answer

    async def answer_after_delay(request, body):
        await asyncio.sleep(provider_seconds)
        return await answer_at_once(request, body)

    scenario.provider.answer = answer_after_delay
    scenario.set_policy(grader_seconds=0.5)
    scenario.start_worker("--max-in-flight", 15), scenario.start_sink()
    gateway = scenario.start_gateway()
    scenario.start_load(request_rate=10)
    measured = measure_overload(
        scenario, capacity=15 / 0.5, duration_seconds=60, max_median_seconds=12 + provider_seconds
    )
    record_property("measured", measured)
    assert gateway.read_metric("scoregate_gateway_shed_requests_total", limit="workers")
    assert gateway.read_metric("scoregate_gateway_undecided_total") == 0
    assert gateway.read_metric("scoregate_gateway_requests_total", result="breaker") == 0


@long
@pytest.mark.timeout(300)
def test_gateway_sheds_load_when_its_cpu_is_the_bottleneck(scenario, record_property):
    """Long streams cost the gateway far more than they cost the callers or the provider."""

    async def send_long_stream(request, body):
        text = (
            encode_chat_chunk(body["messages"][0]["content"])
            # Frames of one shape would be merged, and cost almost nothing.
            + (encode_chat_chunk("") + encode_chat_chunk(None, logprobs=None)) * 1000
            + b"data: [DONE]\n\n"
        )
        return web.Response(body=text, content_type="text/event-stream")

    scenario.provider.answer = send_long_stream
    _, gateway, _ = scenario.start_worker(), scenario.start_gateway(), scenario.start_sink()
    before = gateway.read_metric("process_cpu_seconds_total")
    scenario.start_load(request_rate=40)
    wait_until(lambda: len(scenario.request_load.responses) > 200)
    cpu_seconds_per_request = (gateway.read_metric("process_cpu_seconds_total") - before) / len(
        scenario.request_load.responses
    )
    record_property(
        "measured",
        measure_overload(
            scenario,
            capacity=1 / cpu_seconds_per_request,
            duration_seconds=20,
            max_median_seconds=3,
        ),
    )


def test_upload_in_progress_at_sigterm_gets_a_response(scenario):
    gateway = scenario.start_gateway("--observe")
    body = b'{"messages": [{"role": "user", "content": "Hello"}]}'
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", int(gateway.url.rpartition(":")[2])), 10) as caller:
        caller.sendall(head % len(body) + body[:9])
        wait_until(lambda: gateway.read_metric("scoregate_gateway_in_flight_requests"))
        gateway.process.terminate()
        wait_until(lambda: gateway.fetch_endpoint("/readyz")[0] == 503)
        time.sleep(1.5)
        caller.sendall(body[9:])
        response = caller.makefile("rb").read()
    assert response.startswith(b"HTTP/1.1 200")
    assert b"Connection: close" in response
    assert gateway.process.wait(30) == 0


@long
def test_gateway_recovers_when_the_decisions_topic_is_recreated_smaller(scenario):
    scenario.start_worker()
    scenario.start_gateway("--reply-partition", 2, "--timeout", 5)
    topic = scenario.stack.cluster.get_topic("decisions")
    scenario.count_fault("recreated topic")
    scenario.admin.delete_topics([topic])[topic].result()

    def create_topic():
        return not scenario.admin.create_topics([NewTopic(topic, 2)])[topic].exception()

    wait_until(create_topic)
    scenario.start_load(request_rate=20)
    scenario.wait_for_recovery()
    assert {record.partition() for record in scenario.stack.read_records("decisions")} == {0}
