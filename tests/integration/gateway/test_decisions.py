"""What a caller receives for each decision, and what the services' records and logs omit."""

import asyncio
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from scoregate_processor.gateway import DecisionClient
from tests.support.caller import (
    post,
    request_answer,
    wait_for_event,
)
from tests.support.events import VALID_ANSWER, build_chat_response, write_policy
from tests.support.gateway_policy import BAN_NAME, BANNED_ANSWER, FALLBACK_MESSAGE
from tests.support.provider import Provider


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_the_official_client_gets_allow_block_and_fallback(
    blocking_stack, fallback_stack, provider, api, stream
):
    assert request_answer(blocking_stack.gateway_service, VALID_ANSWER, api, stream) == VALID_ANSWER
    assert request_answer(fallback_stack.gateway_service, "No.", api, stream) == FALLBACK_MESSAGE
    with pytest.raises(openai.BadRequestError) as raised:
        request_answer(blocking_stack.gateway_service, "No.", api, stream)
    assert raised.value.code == "content_policy_violation"
    assert raised.value.response.json()["verdictan"]["decision"]["verdict"] == "BLOCK"


def test_two_gateways_on_one_partition_get_their_own_decisions(blocking_stack, provider):
    gateways = [
        blocking_stack.start_gateway(provider.url, "--reply-partition", 0) for _ in range(2)
    ]
    texts = [f"{VALID_ANSWER} {n}" if n % 3 else f"No {n}" for n in range(60)]
    with ThreadPoolExecutor(12) as executor:
        responses = list(executor.map(post, gateways * 30, texts))
    for text, response in zip(texts, responses, strict=True):
        if text.startswith("No"):
            assert response.status_code == 400
        else:
            assert response.json()["choices"][0]["message"]["content"] == text
    assert [gateway.stop_process() for gateway in gateways] == [0, 0]


def test_an_allowed_body_keeps_the_providers_bytes_and_status(blocking_stack, provider):
    response_json = (
        json.dumps(build_chat_response(VALID_ANSWER))[:-1].encode()
        + b', "n": 123456789012345678901234567890}'
    )
    headers = {"Content-Encoding": "gzip", "x-request-id": "theirs", "x-ratelimit-remaining": "9"}
    provider.set_response(gzip.compress(response_json), status=201, headers=headers)
    response = post(blocking_stack.gateway_service)
    assert (response.status_code, response.content[: len(response_json) - 1]) == (
        201,
        response_json[:-1],
    )
    decision = response.json()["verdictan"]["decision"]
    assert (decision["reason_code"], decision["config_version"]) == ("ok", "7")
    assert response.headers["x-request-id"] == decision["request_id"] != "theirs"
    assert response.headers["x-ratelimit-remaining"] == "9"


def test_credentials_and_answers_stay_out_of_logs_metrics_and_decisions(blocking_stack, provider):
    mcp = {"type": "mcp", "authorization": "KEY1", "headers": {"X-Key": "KEY2"}}
    mcp["server_url"] = "https://user:KEY3@mcp.example/KEY4?key=KEY5"
    provider.set_response(build_chat_response(BANNED_ANSWER) | {"tools": [mcp]})
    traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    headers = {"Authorization": "Bearer KEY6", "X-Tenant": "acme", "traceparent": traceparent}
    extension = {"metadata": {"user": 7}}
    response = post(
        blocking_stack.gateway_service,
        headers=headers,
        tools=[mcp],
        api_key="KEY7",
        verdictan=extension,
    )

    upstream_request, body = provider.requests[0]
    assert (upstream_request.headers["Authorization"], body["tools"]) == ("Bearer KEY6", [mcp])
    assert "verdictan" not in body
    assert wait_for_event(blocking_stack, response)["metadata"] == {"user": 7, "x-tenant": "acme"}
    assert response.headers["x-verdictan-reason-code"] == "no%0D%0AX-Injected: %E7%A7%98%E5%AF%86"
    assert response.json()["verdictan"]["decision"]["reason_code"] == BAN_NAME

    def dump_topic(kind):
        return repr([(m.value(), m.headers()) for m in blocking_stack.read_records(kind)])

    services = [blocking_stack.gateway_service, blocking_stack.worker_service]
    public_texts = [s.log + s.fetch_endpoint("/metrics")[1] for s in services] + [
        response.text,
        dump_topic("decisions"),
    ]
    assert not any(
        "KEY" in text for text in [*public_texts, dump_topic("responses"), dump_topic("policies")]
    )
    assert not any("long enough" in text for text in public_texts)
    assert "long enough" in dump_topic("responses")
    assert traceparent in dump_topic("decisions")


def test_a_decision_under_another_policy_releases_nothing(blocking_stack, provider):
    gateway = blocking_stack.start_gateway(provider.url, "--expect-policy", "other")
    with pytest.raises(openai.InternalServerError) as raised:
        request_answer(gateway, VALID_ANSWER, max_retries=2)
    assert (raised.value.status_code, raised.value.code) == (503, "quality.unavailable")
    assert len(provider.requests) == 1
    assert blocking_stack.read_values("receipts", 1)[0]["cause"] == "unexpected_policy"


async def test_decision_client_works_outside_the_gateway(blocking_stack):
    cluster = blocking_stack.cluster
    async with DecisionClient(brokers=cluster.brokers, topic_prefix=cluster.topic_prefix) as client:
        answers = [VALID_ANSWER, "No.", VALID_ANSWER + "\ud83d"]
        decisions = await asyncio.gather(
            *(client.decide({}, build_chat_response(a)) for a in answers)
        )
    assert [decision.reason_code for decision in decisions] == ["ok", "quality.too_short", "ok"]


def test_value_under_a_credential_key_in_a_tool_call_is_scored(blocking_stack, provider):
    def post_shell_call(value):
        action = {"type": "exec", "command": ["ls"], "env": {"API_KEY": value}}
        call = {"type": "local_shell_call", "id": "l1", "call_id": "c1", "action": action}
        provider.set_response({"object": "response", "status": "completed", "output": [call]})
        return post(blocking_stack.gateway_service, path="responses", input="List the files.")

    assert post_shell_call("public").status_code == 200
    assert post_shell_call("classified").json()["verdictan"]["decision"]["reason_code"] == BAN_NAME


def test_permanent_grader_error_is_not_retried_and_keeps_its_code(stack, provider, tmp_path):
    with Provider() as grader:
        grader.set_response({"error": {"code": "model_not_found", "message": "No."}}, status=404)
        rules = {
            "grader": {"endpoint": f"{grader.url}/chat/completions", "model": "m"},
            "assertions": [{"type": "llm-rubric", "value": "Says where the parcel is."}],
        }
        stack.start_worker(write_policy(tmp_path / "p.yaml", **rules))
        with pytest.raises(openai.InternalServerError) as raised:
            request_answer(stack.start_gateway(provider.url), VALID_ANSWER, max_retries=2)
    assert len(provider.requests) == 1
    assert raised.value.response.json()["verdictan"]["decision"]["error_code"] == "model_not_found"
