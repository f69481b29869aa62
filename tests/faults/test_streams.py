"""Incremental streams whose workers stop, and whose callers disconnect."""

import re

import pytest

from tests.support.events import VALID_ANSWER, write_policy
from tests.support.provider import echo_question
from tests.support.stack import wait_until
from tests.support.streams import build_chat_frames, send_frames, split_tokens

OPENING = "Let me look that up for you. "


async def stream_answer(request, body):
    """Only the final decision can release the serial, as it comes last."""
    if not body["stream"]:
        return await echo_question(request, body)
    serial, is_valid = re.match(r"(\S+)( ?)", body["messages"][0]["content"]).groups()
    text = f"{OPENING}{VALID_ANSWER if is_valid else 'It is classified.'} See "
    frames = build_chat_frames([*split_tokens(text), serial])
    return await send_frames(frames, interval_seconds=0.03)(request, body)


@pytest.fixture
def gateway(scenario):
    ban = {"type": "not-contains", "value": "classified"}
    write_policy(scenario.policy_path, min_output_chars=20, assertions=[ban])
    scenario.provider.answer = stream_answer
    scenario.start_sink()
    return scenario.start_gateway("--stream-mode", "incremental", "--timeout", 2)


def count_prefixes(gateway, result):
    return gateway.read_metric("scoregate_gateway_prefixes_total", result=result)


def verify_streams(scenario, gateway):
    """Each stream that had a prefix allowed and released has one final decision."""
    history = scenario.verify_history()
    wait_until(lambda: not gateway.read_metric("scoregate_gateway_in_flight_requests"))
    events = scenario.stack.read_values("responses")
    assert len({event["event_id"] for event in events}) == len(events)
    assert any(event["released_chars"] for event in events)
    assert not any(decision["partial"] for decision in scenario.stack.read_values("decisions"))
    decided_ids = {decision.event_id for decision in history.decisions}
    receipts = [r for r in scenario.stack.read_values("receipts") if r["released_chars"]]
    assert {receipt["event_id"] for receipt in receipts} <= decided_ids
    return {receipt["cause"] for receipt in receipts}


def test_a_stopped_worker_and_disconnects_release_nothing_further(scenario, gateway):
    worker = scenario.start_worker()
    scenario.start_load(request_rate=40)
    wait_until(lambda: count_prefixes(gateway, "allowed") > 5)
    with scenario.suspend_process(worker):
        wait_until(lambda: gateway.read_metric("scoregate_gateway_breaker_open"))
    scenario.wait_for_recovery()
    scenario.count_fault("disconnects")
    scenario.request_load.timeout_seconds = 0.45
    scenario.sleep_randomly()
    assert verify_streams(scenario, gateway) >= {"timeout", "disconnect"}


@pytest.mark.long
def test_prefixes_are_decided_again_after_workers_are_killed(scenario, gateway):
    workers = [scenario.start_worker(), scenario.start_worker()]
    scenario.start_load(request_rate=60)
    for _ in range(3):
        scenario.kill_service(workers.pop(0))
        workers.append(scenario.start_worker())
        scenario.wait_for_recovery()
        allowed_count = count_prefixes(gateway, "allowed")
        wait_until(lambda count=allowed_count: count_prefixes(gateway, "allowed") > count + 20)
    verify_streams(scenario, gateway)
