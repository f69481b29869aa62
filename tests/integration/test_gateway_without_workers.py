"""The gateway without a worker."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2 as httpx
import openai
import pytest

from scoregate_processor.local.kafka import LocalKafka
from scoregate_processor.local.ports import iterate_free_ports
from scoregate_schemas.decision import compute_decision_id
from scoregate_schemas.providers.stream_assembler import DONE_FRAME
from tests.support.caller import (
    encode_chat_chunk,
    encode_frame,
    post,
    request_answer,
    wait_for_event,
)
from tests.support.events import VALID_ANSWER, write_policy
from tests.support.provider import EVENT_STREAM, Provider, start_event_stream
from tests.support.stack import Stack, wait_until


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


def test_gateway_fails_closed_opens_its_breaker_and_recovers(stack, provider, tmp_path):
    gateway = stack.start_gateway(provider.url, "--timeout", 1)
    with pytest.raises(openai.InternalServerError) as raised:
        request_answer(gateway, VALID_ANSWER, max_retries=2)
    assert (raised.value.status_code, raised.value.code) == (503, "quality.unavailable")
    assert len(provider.requests) == 1
    with ThreadPoolExecutor(4) as executor:
        assert {response.status_code for response in executor.map(post, [gateway] * 4)} == {503}
    assert {post(gateway).status_code for _ in range(5)} == {503}
    assert len(provider.requests) < 10
    assert gateway.read_metric("scoregate_gateway_breaker_open") == 1
    receipts = stack.read_values("receipts", 5)
    assert {(r["delivered"], r["cause"]) for r in receipts} == {("nothing", "timeout")}

    stack.start_worker(write_policy(tmp_path / "p.yaml"))
    wait_until(lambda: not gateway.read_metric("scoregate_gateway_breaker_open"))
    assert {d["reason_code"] for d in stack.read_values("decisions", 5)} == {"quality.expired"}
    assert request_answer(gateway, VALID_ANSWER) == VALID_ANSWER


def test_on_timeout_allow_releases_the_answer_with_a_receipt(stack, provider):
    gateway = stack.start_gateway(provider.url, "--timeout", 0.2, "--on-timeout", "allow")
    wait_until(lambda: "connected to Kafka" in gateway.log)
    responses = [post(gateway) for _ in range(7)]
    assert {(r.status_code, r.headers["x-verdictan-reason-code"]) for r in responses} == {
        (200, "quality.unavailable")
    }
    events = stack.read_values("responses", 7)
    receipts = {r["event_id"]: r["delivered"] for r in stack.read_values("receipts", 5)}
    assert all(e["observed"] or receipts[e["event_id"]] == "answer" for e in events)
    assert {event["decide_by"] for event in events} == {None}


def test_only_the_first_decision_with_a_matching_id_counts(stack, provider):
    gateway = stack.start_gateway(provider.url, "--reply-partition", 1)
    with ThreadPoolExecutor(1) as executor:
        pending_response = executor.submit(post, gateway)
        record = wait_until(lambda: stack.read_records("responses"))[0]

        def encode_decision(outcome, event):
            fields = {"decision_id": compute_decision_id(event), "event_id": record.key().decode()}
            fields |= {"outcome": outcome, "verdict": outcome, "reason_code": outcome}
            fields |= {"decided_at": "2027-01-01T00:00:00Z", "scorer_version": "0"}
            return json.dumps(fields | {"policy": {"name": "", "version": "", "fingerprint": ""}})

        event_bytes = record.value()
        values = [
            "junk",
            encode_decision("allow", b"other"),
            encode_decision("block", event_bytes),
            encode_decision("allow", event_bytes),
        ]
        stack.produce_records("decisions", values, key=record.key(), partition=1)
        assert pending_response.result().status_code == 400


def test_disconnect_gets_a_receipt_and_a_full_gateway_sheds_load(stack, provider):
    gateway = stack.start_gateway(provider.url, "--max-requests", 1)
    with ThreadPoolExecutor(1) as executor:
        abandoned_request = executor.submit(post, gateway, timeout=3)
        wait_until(lambda: provider.requests)
        assert post(gateway).status_code == 503
        assert isinstance(abandoned_request.exception(), httpx.TimeoutException)
    assert stack.read_values("receipts", 1)[0]["cause"] == "disconnect"
    assert len(provider.requests) == 1
    assert gateway.read_metric("scoregate_gateway_in_flight_requests") == 0


def test_buffered_streams_have_a_total_byte_limit(stack, provider):
    gateway = stack.start_gateway(provider.url, "--max-held-mib", 1)
    provider.set_response(encode_chat_chunk("x" * 2**21), content_type=EVENT_STREAM)
    assert post(gateway, stream=True).status_code == 503


def test_observed_stream_is_relayed_live_and_published_whole(stack, provider):
    gateway = stack.start_gateway(provider.url, "--observe")
    response = post(gateway)
    assert response.json()["verdictan"]["decision"]["reason_code"] == "quality.deferred"
    assert wait_for_event(stack, response)["observed"] is True
    received_chunks = []

    async def send_stream_in_two_parts(request, _):
        stream = await start_event_stream(request)
        await stream.write(encode_chat_chunk("One. "))
        while not received_chunks:
            await asyncio.sleep(0.01)
        await stream.write(encode_chat_chunk("Two.") + b"data: [DONE]\n\n")
        return stream

    provider.answer = send_stream_in_two_parts
    with httpx.stream(
        "POST", f"{gateway.url}/v1/chat/completions", json={"stream": True}
    ) as live_response:
        for received_chunk in live_response.iter_bytes():
            received_chunks.append(received_chunk)
    assert received_chunks[0] == encode_chat_chunk("One. ")
    assert (
        wait_for_event(stack, live_response)["response"]["choices"][0]["message"]["content"]
        == "One. Two."
    )


@pytest.mark.parametrize(
    "options",
    [
        ["--upstream", "api.example/v1"],
        ["--upstream", "http://127.0.0.1:1/v1", "--metadata-header", "X-Api-Key"],
        ["--upstream", "http://127.0.0.1:1/v1", "--timeout", "0"],
    ],
)
def test_bad_settings_are_refused_at_start(stack, options):
    result = stack.run_command("gateway", *options)
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)


def test_observed_provider_error_is_relayed_unchanged_with_no_event(stack, provider):
    gateway = stack.start_gateway(provider.url, "--observe")
    error = {"error": {"code": 429, "message": "Slow down."}}
    provider.set_response(error)
    assert post(gateway).json() == error
    provider.set_response(encode_chat_chunk("") + encode_frame(error), content_type=EVENT_STREAM)
    assert post(gateway, stream=True).content == encode_chat_chunk("") + encode_frame(error)
    assert gateway.read_metric("scoregate_gateway_requests_total", result="provider_error") == 2
    assert gateway.stop_process() == 0
    assert stack.create_topics().read_records("responses") == []


def test_observed_output_beside_a_provider_error_is_published(stack, provider):
    gateway = stack.start_gateway(provider.url, "--observe")
    error = {"error": {"code": 429}}
    streams = [
        encode_chat_chunk("One. ") + encode_chat_chunk("Two.") + encode_frame(error).rstrip(),
        encode_chat_chunk("One. ") + encode_chat_chunk("Two.", finish_reason="error"),
        encode_chat_chunk("One. ")
        + encode_frame(error | {"choices": [{"delta": {"content": "Two."}}]}),
        encode_chat_chunk("One. ")
        + encode_frame(error)
        + b"data: junk\n\n"
        + encode_chat_chunk("Two."),
    ]
    for stream_bytes in streams:
        provider.set_response(stream_bytes, content_type=EVENT_STREAM)
        assert post(gateway, stream=True).content == stream_bytes
    body = {"choices": [{"finish_reason": "error", "message": {"content": "One. Two."}}]}
    provider.set_response(body)
    assert post(gateway).json() == body
    choices = [event["response"]["choices"][0] for event in stack.read_values("responses", 5)]
    assert [choice["message"]["content"] for choice in choices] == ["One. Two."] * 5
    assert gateway.read_metric("scoregate_gateway_requests_total", result="provider_error") == 5


def test_observed_stream_over_the_memory_limit_is_relayed_without_an_event(stack, provider):
    gateway = stack.start_gateway(provider.url, "--observe", "--max-held-mib", 1)
    stream_bytes = encode_chat_chunk("x" * 1000) * 2000 + DONE_FRAME
    provider.set_response(stream_bytes, content_type=EVENT_STREAM)
    assert post(gateway, stream=True).content == stream_bytes
    assert gateway.read_metric("scoregate_gateway_unpublished_events_total") == 1


def test_observing_gateway_serves_without_kafka(prefix, provider, tmp_path):
    with Stack(f"127.0.0.1:{next(iterate_free_ports())}", prefix, tmp_path) as stack:
        gateway = stack.start_gateway(provider.url, "--observe")
        assert (
            request_answer(gateway, VALID_ANSWER)
            == request_answer(gateway, VALID_ANSWER, stream=True)
            == VALID_ANSWER
        )
        assert gateway.stop_process() == 0


@pytest.mark.long
@pytest.mark.timeout(300)
def test_observing_gateway_connects_once_kafka_starts(prefix, provider, tmp_path):
    kafka_port = next(iterate_free_ports())
    with Stack(f"127.0.0.1:{kafka_port}", prefix, tmp_path) as stack:
        gateway = stack.start_gateway(provider.url, "--observe")
        response = post(gateway)
        assert (response.status_code, gateway.read_metric("scoregate_gateway_ready")) == (200, 1)
        with LocalKafka(port=kafka_port):
            stack.create_topics()
            assert wait_for_event(stack, response)["observed"]


def test_request_over_the_topic_size_limit_is_refused_before_the_provider(stack, provider):
    gateway = stack.start_gateway(provider.url, "--max-message-bytes", 2**20)
    response = post(gateway, "x" * 2**20)
    assert (response.status_code, provider.requests) == (413, [])


@pytest.mark.parametrize(
    "target",
    [
        "client.admission_controller:AdmissionController.monitor_event_loop",
        "kafka.topic_reader:TopicReader.follow_records",
    ],
)
def test_failed_background_task_ends_the_gateway(stack, provider, target):
    program = f"""
import asyncio, inspect, pkgutil, sys
from scoregate_processor.cli import main

async def fail_coroutine(*_):
    await asyncio.sleep(0.5)
    raise KeyError("secret")

async def fail_generator(*_):
    yield await fail_coroutine()

class_name, _, method_name = "scoregate_processor.{target}".rpartition(".")
owner = pkgutil.resolve_name(class_name)
is_generator = inspect.isasyncgenfunction(getattr(owner, method_name))
setattr(owner, method_name, fail_generator if is_generator else fail_coroutine)
main()
"""
    arguments = stack.build_command("gateway", "--upstream", provider.url, "--port", 0)
    command = [sys.executable, "-c", program, *arguments[arguments.index("gateway") :]]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "KeyError" in result.stderr) == (1, True), result.stderr
