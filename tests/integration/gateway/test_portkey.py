"""Portkey's own gateway, with the guardrail that docs/check.md shows."""

import json
import re
import subprocess
import uuid
from pathlib import Path

import httpx2 as httpx
import pytest

from scoregate_processor.local.ports import iterate_free_ports
from tests.benchmarks import environments
from tests.support.check import CHECK_TOKEN
from tests.support.events import VALID_ANSWER
from tests.support.gateway_policy import FALLBACK_MESSAGE
from tests.support.stack import Stack, send_get_request, wait_until

pytestmark = pytest.mark.portkey
DENIED_STATUS = 446
CHECK_PAGE = Path(__file__).parents[3] / "docs/check.md"


@pytest.fixture(scope="module")
def portkey_url():
    server = environments.install_node_peer("portkey") / "@portkey-ai/gateway/build/start-server.js"
    port, preload = next(iterate_free_ports()), environments.PEER_DIRECTORY / "portkey_listen.cjs"
    command = ["node", "--require", preload, server, f"--port={port}", "--headless"]
    env, url = environments.build_offline_environment(), f"http://127.0.0.1:{port}"
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: send_get_request(url)[0] == 200)
            yield url
        finally:
            process.kill()


def build_config(gateway_url, token=CHECK_TOKEN, should_fail_on_error=True):
    text = re.search(r'```json\n(\{\n  "input_guardrails".*?)```', CHECK_PAGE.read_text(), re.S)[1]
    text = text.replace("http://scoregate:8080", gateway_url).replace("TOKEN", token)
    on_error = f'"failOnError": {json.dumps(should_fail_on_error)}'
    return json.loads(text.replace('"failOnError": true', on_error))


@pytest.fixture
def request_answer(portkey_url, provider):
    def send_request(config, answer, path="chat/completions", **fields):
        config = config | {"provider": "openai", "api_key": "canary", "custom_host": provider.url}
        headers = {"x-portkey-config": json.dumps(config), "x-portkey-metadata": '{"team": "a"}'}
        messages = {"messages": [{"role": "user", "content": answer}]}
        body = {"model": "m", **({"input": answer} if path == "responses" else messages), **fields}
        return httpx.post(f"{portkey_url}/v1/{path}", json=body, headers=headers, timeout=30)

    return send_request


@pytest.fixture
def config(check_stack):
    return build_config(check_stack.gateway_service.url)


@pytest.mark.parametrize(
    ("answer", "expected_answer"),
    [
        (VALID_ANSWER, VALID_ANSWER),
        ("It is secret-fallback.", FALLBACK_MESSAGE),
        ("It is secret-mask.", "It is ***********."),
    ],
)
def test_caller_gets_the_allowed_or_replaced_answer(
    request_answer, config, answer, expected_answer
):
    response = request_answer(config, answer)
    assert response.status_code == 200
    assert response.json()["choices"][0]["message"]["content"] == expected_answer
    assert "secret" not in response.text
    assert CHECK_TOKEN not in response.text


@pytest.mark.parametrize("answer", ["secret-block", "secret-retry", "secret " * 2**17], ids=len)
def test_blocked_or_oversized_answer_is_denied(request_answer, check_stack, answer):
    config = build_config(check_stack.gateway_service.url, should_fail_on_error=False)
    response = request_answer(config, answer)
    assert (response.status_code, "secret" in response.text) == (DENIED_STATUS, False)


def test_event_has_context_and_metadata_but_no_key(request_answer, config, check_stack, provider):
    response = request_answer(config, VALID_ANSWER, verdictan={"context_documents": ["A text."]})
    (hook_result,) = response.json()["hook_results"]["after_request_hooks"]
    event_id = hook_result["checks"][0]["data"]["responseData"]["request_id"]
    (event,) = [e for e in check_stack.read_values("responses") if e["event_id"] == event_id]
    assert event["request"]["verdictan"] == {"context_documents": ["A text."]}
    assert (event["metadata"], "canary" in json.dumps(event)) == ({"team": "a"}, False)
    assert "verdictan" not in provider.requests[0].body


def test_only_the_input_guardrail_stops_a_stream(request_answer, config, provider):
    response = request_answer(config, "secret-block", stream=True)
    assert (response.status_code, provider.requests) == (DENIED_STATUS, [])
    assert "set stream to false" in response.text
    del config["input_guardrails"]
    assert "secret-block" in request_answer(config, "secret-block", stream=True).text


def test_portkey_runs_no_guardrail_for_the_responses_api(request_answer, config):
    assert "secret-block" in request_answer(config, "secret-block", path="responses").text


def test_stopped_gateway_and_wrong_token_need_fail_on_error(request_answer, check_stack):
    unused_url = f"http://127.0.0.1:{next(iterate_free_ports())}"
    for url, token in [(unused_url, CHECK_TOKEN), (check_stack.gateway_service.url, "wrong")]:
        for should_fail_on_error, expected_status in [(True, DENIED_STATUS), (False, 200)]:
            config = build_config(url, token, should_fail_on_error)
            del config["input_guardrails"]
            assert request_answer(config, VALID_ANSWER).status_code == expected_status


def test_answer_is_denied_without_a_worker(request_answer, brokers, tmp_path):
    with Stack(brokers, uuid.uuid4().hex, tmp_path) as stack:
        gateway = stack.start_gateway(None, "--timeout=0.2")
        config = build_config(gateway.url, should_fail_on_error=False)
        response = request_answer(config, VALID_ANSWER)
    assert (response.status_code, VALID_ANSWER in response.text) == (DENIED_STATUS, False)
    assert "quality.unavailable" in response.text
