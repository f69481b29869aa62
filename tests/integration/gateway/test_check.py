import json
import uuid

import httpx2 as httpx
import pytest

from scoregate_schemas.openapi import build_openapi_document
from scoregate_schemas.providers.registry import ADAPTERS, read_exchange
from tests.support.caller import post, wait_for_event
from tests.support.check import CHECK_TOKEN, build_check_body, post_check
from tests.support.events import VALID_ANSWER, build_chat_response
from tests.support.gateway_policy import FALLBACK_MESSAGE
from tests.support.stack import Stack

PORTKEY_PATH = "/v1/check/portkey"


@pytest.fixture
def gateway(check_stack):
    return check_stack.gateway_service


def build_portkey_body(answer=VALID_ANSWER, is_stream=False, **fields):
    request = {"json": build_check_body()["request"], "isStreamingRequest": is_stream}
    response = {"json": None if is_stream else build_chat_response(answer)}
    return {"request": request, "response": response} | fields


def read_answer(response):
    return read_exchange(None, response).choices[0].text


@pytest.mark.parametrize("adapter", ADAPTERS, ids=lambda adapter: adapter.name)
@pytest.mark.parametrize(
    ("word", "expected_outcome", "expected_action", "expected_answer"),
    [
        ("fine", "allow", None, None),
        ("secret-block", "block", None, None),
        ("secret-retry", "block", "retry", None),
        ("secret-fallback", "fallback", None, FALLBACK_MESSAGE),
        ("secret-mask", "fallback", "mask", "It is ***********."),
    ],
)
def test_reply_has_the_decision_and_any_replacement(
    gateway, adapter, word, expected_outcome, expected_action, expected_answer
):
    request = adapter.build_question_request("m", "What is it?", False)
    response = adapter.build_fallback_response({}, {"id": "r1"}, f"It is {word}.")
    reply = post_check(gateway, {"request": request, "response": response})
    decision = reply.json()
    assert reply.status_code == 200
    assert (decision["outcome"], decision["action"]) == (expected_outcome, expected_action)
    assert ("response" in decision and read_answer(decision["response"])) == (
        expected_answer or False
    )


def test_event_keeps_its_fields_and_loses_its_credentials(check_stack, gateway):
    fields = {"event_id": uuid.uuid4().hex, "api": "chat", "policy": "test", "unfinished": True}
    fields |= {"created_at": "2020-01-02T03:04:05Z", "released_chars": 7}
    body = build_check_body("It is secret-mask.", **fields, decide_by="2020-01-02T03:04:06Z")
    body["metadata"] = {"team": "a", "x-tenant": "forged", "api_key": "canary"}
    body["request"] |= {"api_key": "canary", "verdictan": {"latency_ms": 1234}}
    image = {"type": "image_url", "image_url": {"url": "canary" * 2**18}}  # over --max-body-mib
    body["request"]["messages"].append({"role": "user", "content": [image]})
    traceparent = f"00-{'1' * 32}-{'2' * 16}-01"
    reply = post_check(gateway, body, {"x-tenant": "t1", "traceparent": traceparent})
    event = wait_for_event(check_stack, reply)
    assert {name: event[name] for name in fields} == fields
    assert event["metadata"] == {"team": "a", "x-tenant": "t1"}
    assert event["request"]["verdictan"] == {"latency_ms": 1234}
    assert "canary" not in json.dumps(event) + gateway.log
    records = check_stack.read_records("responses")
    assert any(("traceparent", traceparent.encode()) in record.headers() for record in records)
    decision = reply.json()
    del decision["response"]
    (stored,) = [
        d for d in check_stack.read_values("decisions") if d["event_id"] == event["event_id"]
    ]
    assert {name: decision[name] for name in stored} == stored


def test_retry_is_linked_to_the_first_attempt_and_ends_at_max_retries(gateway):
    first = post_check(gateway, build_check_body("secret-retry")).json()
    body = build_check_body("secret-retry", retry_number=1, retry_of=first["event_id"])
    second = post_check(gateway, body).json()
    assert (second["event_id"], second["retry_of"]) == (
        f"{first['event_id']}-retry-1",
        first["event_id"],
    )
    assert (first["action"], second["action"], second["outcome"]) == ("retry", None, "block")


def test_event_id_may_have_any_character(gateway):
    reply = post_check(gateway, build_check_body(event_id="é\r\nx: 1"))
    assert reply.json()["event_id"] == "é\r\nx: 1"
    assert reply.headers["x-request-id"] == "%C3%A9%0D%0Ax: 1"


def test_policy_comes_from_the_event_or_else_the_header(check_stack, gateway):
    for fields, expected_policy in [({"policy": "test"}, "test"), ({}, "unserved")]:
        reply = post_check(gateway, build_check_body(**fields), {"x-policy": "unserved"})
        assert wait_for_event(check_stack, reply)["policy"] == expected_policy
        assert reply.json()["outcome"] == ("allow" if expected_policy == "test" else "block")


@pytest.mark.parametrize("response", [{"error": {"code": "invalid_api_key"}}, {"text": "a"}])
def test_response_without_an_answer_gets_a_block(gateway, response):
    assert post_check(gateway, {"response": response}).json()["outcome"] == "block"


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_message"),
    [
        (b"{", 400, "not JSON"),
        (b"[]", 400, "JSON object"),
        ({"request": {}}, 400, "response: Field required"),
        (build_check_body(response="canary"), 400, "response: Input should be"),
        (build_check_body(event_id=""), 400, "event_id"),
        (build_check_body(api="anthropic"), 400, "api must be one of chat, responses"),
        (build_check_body(verdictan={}), 400, "use 'request.verdictan'"),
        (build_check_body(documents=[]), 400, "use 'request.verdictan.context_documents'"),
        (build_check_body(polcy="a"), 400, "use 'policy'"),
        (build_check_body(retry_of="e1"), 400, "retry_of needs retry_number"),
        (build_check_body(retry_number=-1), 400, "retry_number"),
        (build_check_body(metadata={"a": "b" * 2**15}), 400, "metadata"),
        (build_check_body(request={"verdictan": {"context": []}}), 400, "context_documents"),
        (build_check_body(response={"a": json.loads("[" * 300 + "]" * 300)}), 400, "nests"),
        (build_check_body("a" * 2**20), 413, "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_body_is_refused_with_the_cause(gateway, body, expected_status, expected_message):
    reply = post_check(gateway, body)
    assert reply.status_code == expected_status
    assert expected_message in reply.json()["error"]["message"]
    assert "canary" not in reply.text


@pytest.mark.parametrize("path", ["/v1/check", PORTKEY_PATH])
def test_wrong_token_gets_401_and_is_counted(gateway, path):
    metric = "scoregate_gateway_requests_total"
    start_count = gateway.read_metric(metric, result="unauthorized")
    reply = post_check(gateway, {}, {"Authorization": f"Bearer {CHECK_TOKEN}0"}, path)
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert gateway.read_metric(metric, result="unauthorized") == start_count + 1


def test_gateway_without_upstream_serves_only_the_check_api(gateway):
    assert "no --upstream" in post(gateway).json()["error"]["message"]
    assert httpx.get(f"{gateway.url}/v1/check").status_code == 405
    assert httpx.get(f"{gateway.url}/openapi.json").json() == build_openapi_document()


def test_gateway_with_nothing_to_serve_does_not_start(check_stack):
    result = check_stack.run_command("gateway", "--host=0.0.0.0", "--port=0")
    assert (result.returncode, b"--check-token-file" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("body", "expected_verdict", "expected_answer"),
    [
        (build_portkey_body(), True, None),
        (build_portkey_body("secret-block"), False, None),
        (build_portkey_body("secret-retry"), False, None),
        (build_portkey_body("secret-fallback"), True, FALLBACK_MESSAGE),
        (build_portkey_body("secret-mask"), True, "***********"),
        (build_portkey_body("a" * 2**20), False, None),
        (build_portkey_body(is_stream=True), False, None),
        (build_portkey_body(eventType="beforeRequestHook"), True, None),
        (build_portkey_body(is_stream=True, eventType="beforeRequestHook"), False, None),
        (build_portkey_body(response={"json": {}}), False, None),
        (build_check_body(), False, None),
        ({}, False, None),
    ],
)
def test_portkey_verdict_is_true_only_for_checked_text(
    gateway, body, expected_verdict, expected_answer
):
    reply = post_check(gateway, body, path=PORTKEY_PATH)
    assert reply.status_code == 200
    assert reply.json()["verdict"] is expected_verdict
    transformation = reply.json().get("transformedData")
    assert (transformation and read_answer(transformation["response"]["json"])) == expected_answer


def test_behaviour_without_a_worker_follows_the_options(brokers, tmp_path, provider):
    with Stack(brokers, uuid.uuid4().hex, tmp_path) as stack:
        blocking = stack.start_gateway(provider.url, "--timeout=0.1")
        allowing = stack.start_gateway(None, "--timeout=0.1", "--on-timeout=allow")
        observing = stack.start_gateway(None, "--observe")
        body = build_check_body()
        assert post_check(blocking, body, {"Origin": "null"}).status_code == 403
        assert (
            post_check(blocking, build_portkey_body(), path=PORTKEY_PATH).json()["verdict"] is False
        )
        replies = [post_check(blocking, body) for _ in range(6)]
        assert {reply.status_code for reply in replies} == {503}
        assert blocking.read_metric("scoregate_gateway_requests_total", result="breaker") > 0
        provider.set_response({"data": []})
        assert post(blocking, path="embeddings").status_code == 200
        for gateway, fields, expected_reason in [
            (allowing, {}, "quality.unavailable"),
            (observing, {}, "quality.deferred"),
            (blocking, {"observed": True}, "quality.deferred"),
        ]:
            reply = post_check(gateway, body | fields)
            assert (reply.json()["outcome"], reply.json()["reason_code"]) == (
                "allow",
                expected_reason,
            )
            assert wait_for_event(stack, reply)["observed"] == (gateway is not allowing)
        stream_body = build_portkey_body(is_stream=True)
        assert post_check(observing, stream_body, path=PORTKEY_PATH).json()["verdict"] is True
