"""The guardrail inside the real LiteLLM proxy, configured as docs/integrations.md says."""

import json
import os
import re
import subprocess
import sys
import uuid
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import httpx2 as httpx
import pytest
import yaml

from scoregate_processor.local.ports import iterate_free_ports
from scoregate_schemas.providers.stream_assembler import DONE_FRAME, encode_frames
from tests.benchmarks.environments import _OFFLINE
from tests.support import caller
from tests.support.events import VALID_ANSWER, build_chat_response, write_policy
from tests.support.provider import EVENT_STREAM, Provider, echo_question
from tests.support.remedies import CARD, MASK_RULES, MASKED_CARD, RETRY_RULE, send_answers
from tests.support.stack import Stack, send_get_request, wait_until
from tests.test_manual import read_code_blocks

pytestmark = [pytest.mark.litellm, pytest.mark.timeout(600)]

MASTER_KEY = "sk-canary-of-the-proxy-0123456789abcdef0123456789"
FALLBACK_MESSAGE = "Sorry, please contact a colleague."
BANNED_ANSWER = "A forbidden answer, of a good length."
TOOL_CALL = {"id": "c1", "type": "function", "function": {"name": "forbidden", "arguments": "{}"}}
QUESTION = [{"role": "user", "content": BANNED_ANSWER}]
STREAM_MODES = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
APIS = pytest.mark.parametrize("api", ["chat", "responses"])


@contextmanager
def run_litellm(stack, provider, is_per_model=False, **settings):
    provider.answer = echo_question
    config = yaml.safe_load(read_code_blocks("docs/integrations.md", "yaml")[0])
    config["guardrails"][0]["litellm_params"]["scoregate"] |= settings
    model = {"model": "openai/m", "api_base": provider.url, "api_key": "canary-of-the-provider"}
    if is_per_model:
        config["guardrails"][0]["litellm_params"]["default_on"] = False
        model["guardrails"] = ["scoregate"]
    config["model_list"] = [{"model_name": "m", "litellm_params": model}]
    config["general_settings"] = {"master_key": MASTER_KEY}
    config["router_settings"] = {"disable_cooldowns": True}  # some tests break the provider
    config["litellm_settings"] = {"telemetry": False, "num_retries": 0}
    (path := stack.directory / "litellm.yaml").write_text(yaml.safe_dump(config))
    env = _OFFLINE | {"PATH": os.environ["PATH"], "HOME": str(stack.directory)}
    # Calls that name no model stay on loopback too.
    env |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_BASE": provider.url, "OPENAI_API_KEY": "k"}
    env["SCOREGATE_BROKERS"] = stack.cluster.brokers
    env["SCOREGATE_TOPIC_PREFIX"] = stack.cluster.topic_prefix
    port, log = str(next(iterate_free_ports())), stack.directory / "litellm.log"
    command = [Path(sys.executable).with_name("litellm"), "--config", path]
    command += ["--host", "127.0.0.1", "--port", port]
    url = f"http://127.0.0.1:{port}"
    with (
        log.open("wb") as file,
        subprocess.Popen(command, env=env, stdout=file, stderr=file) as process,
    ):

        def is_alive():
            assert process.poll() is None, log.read_text()
            return send_get_request(f"{url}/health/liveliness")[0] == 200

        try:
            wait_until(is_alive, 400)
            yield SimpleNamespace(url=url, log=log)
        finally:
            process.kill()


def write_ban_policy(path, **extra_rules):
    assertions = [
        {"type": "not-contains", "value": "forbidden"},
        RETRY_RULE,
        *MASK_RULES["assertions"],
    ]
    return write_policy(path, min_output_chars=20, assertions=assertions, **extra_rules)


@pytest.fixture(scope="module")
def shared_proxy(brokers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("litellm")
    with Stack(brokers, uuid.uuid4().hex, directory) as stack, Provider() as provider:
        stack.start_worker(write_ban_policy(directory / "p.yaml"))
        with run_litellm(stack, provider, policy_header="X-Policy") as proxy:
            proxy.stack, proxy.provider = stack, provider
            yield proxy


@pytest.fixture
def proxy(shared_proxy):
    shared_proxy.provider.answer = echo_question
    shared_proxy.provider.requests.clear()
    return shared_proxy


@pytest.fixture
def fallback_proxy(proxy):
    """The worker's policy gives a fallback in the place of a block."""

    def reload_policy(version, **extra_rules):
        write_ban_policy(proxy.stack.directory / "p.yaml", version=version, **extra_rules)
        wait_until(lambda: post_request(proxy).headers["x-verdictan-config-version"] == version)

    reload_policy("2", failure_action={"action": "fallback", "fallback_message": FALLBACK_MESSAGE})
    yield proxy
    proxy.provider.answer = echo_question
    reload_policy("1")


def post_request(proxy, text=VALID_ANSWER, api="chat", headers=None, **fields):
    headers = {"Authorization": f"Bearer {MASTER_KEY}"} | (headers or {})
    if api == "chat":
        return caller.post(proxy, text, headers, timeout=120, **fields)
    body = {"model": "m", "input": text, **fields}
    return httpx.post(f"{proxy.url}/v1/{api}", json=body, headers=headers, timeout=120)


def read_last_event(proxy):
    return max(proxy.stack.read_values("responses"), key=lambda event: event["created_at"])


def set_chat_messages(proxy, stream, *messages):
    choices = [
        {"index": index, "finish_reason": "stop", "delta" if stream else "message": message}
        for index, message in enumerate({"role": "assistant"} | m for m in messages)
    ]
    fields = {"id": "r1", "model": "m", "created": 1}
    if not stream:
        return proxy.provider.set_response(fields | {"choices": choices})
    chunk_choices = [choice | {"finish_reason": None} for choice in choices]
    chunk_choices += [choice | {"delta": {}} for choice in choices]
    events = encode_frames(fields | {"choices": [choice]} for choice in chunk_choices)
    return proxy.provider.set_response(events + DONE_FRAME, content_type=EVENT_STREAM)


@APIS
@STREAM_MODES
def test_allowed_answer_is_delivered_and_its_event_has_the_prompt_and_context(proxy, api, stream):
    verdictan = {"context_documents": ["Depot 9"], "industry": "legal", "metadata": {"t": "acme"}}
    response = post_request(proxy, api=api, stream=stream, verdictan=verdictan)
    assert (response.status_code, VALID_ANSWER in response.text) == (200, True), response.text
    assert stream or response.json()["verdictan"]["decision"]["verdict"] == "ALLOW"
    event = read_last_event(proxy)
    assert stream or response.headers["x-request-id"] == event["event_id"]
    assert VALID_ANSWER in json.dumps(event["request"])
    assert verdictan.items() <= event["request"]["verdictan"].items()
    [decision] = [
        d for d in proxy.stack.read_values("decisions") if d["event_id"] == event["event_id"]
    ]
    assert (decision["industry"], decision["metadata"]) == ("legal", {"t": "acme"})
    assert decision["details"]["has_context"]
    assert "Depot 9" not in json.dumps(proxy.provider.requests[0].body)


@APIS
@STREAM_MODES
def test_nothing_of_a_blocked_answer_arrives(proxy, api, stream):
    response = post_request(proxy, BANNED_ANSWER, api, stream=stream)
    if api == "responses" and stream:
        assert (response.status_code, response.text.count("event: ")) == (200, 1)
        assert "event: response.failed" in response.text
    else:
        assert response.status_code == 400
    assert "blocked by the quality policy" in response.text
    assert BANNED_ANSWER not in response.text


@STREAM_MODES
@pytest.mark.parametrize(
    "messages",
    [
        [{"content": VALID_ANSWER}, {"content": BANNED_ANSWER}],
        [{"content": ""}],
        [{"content": None, "refusal": BANNED_ANSWER}],
    ],
    ids=["second choice", "empty", "refusal"],
)
def test_every_kind_of_answer_is_checked(proxy, stream, messages):
    set_chat_messages(proxy, stream, *messages)
    response = post_request(proxy, stream=stream, n=len(messages))
    assert (response.status_code, "quality policy" in response.text) == (400, True), response.text
    event = read_last_event(proxy)
    assert (BANNED_ANSWER in json.dumps(event["response"])) == (
        BANNED_ANSWER in json.dumps(messages)
    )


@STREAM_MODES
def test_tool_calls_reach_the_event(proxy, stream):
    set_chat_messages(proxy, stream, {"content": None, "tool_calls": [TOOL_CALL | {"index": 0}]})
    post_request(proxy, stream=stream)
    [choice] = read_last_event(proxy)["response"]["choices"]
    assert choice["message"]["tool_calls"][0]["function"] == TOOL_CALL["function"]


def test_fallback_has_no_text_of_the_replaced_answer(fallback_proxy):
    replaced_message = {
        "content": BANNED_ANSWER,
        "reasoning_content": BANNED_ANSWER,
        "tool_calls": [TOOL_CALL | {"index": 0}],
    }
    for stream in (False, True):
        fallback_proxy.provider.answer = echo_question
        responses = [post_request(fallback_proxy, BANNED_ANSWER, "responses", stream=stream)]
        set_chat_messages(fallback_proxy, stream, replaced_message, replaced_message)
        responses.append(post_request(fallback_proxy, stream=stream, n=2))
        assert responses[-1].text.count(FALLBACK_MESSAGE) == 2
        for response in responses:
            assert (response.status_code, FALLBACK_MESSAGE in response.text) == (200, True), (
                response.text
            )
            assert "forbidden" not in response.text


def test_the_official_client_reads_allowed_answers_and_fallbacks(fallback_proxy):
    for api, stream in product(("chat", "responses"), (False, True)):
        answers = [
            caller.request_answer(fallback_proxy, text, api, stream, api_key=MASTER_KEY)
            for text in (VALID_ANSWER, BANNED_ANSWER)
        ]
        assert answers == [VALID_ANSWER, FALLBACK_MESSAGE]


@APIS
@STREAM_MODES
def test_no_key_or_header_reaches_kafka(proxy, api, stream):
    parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    headers = {"x-secret": "canary", "cookie": "canary=1", "traceparent": parent}
    fields = {"extra_headers": {"x-extra_rules": "canary"}, "litellm_metadata": {"note": "canary"}}
    response = post_request(proxy, api=api, headers=headers, stream=stream, **fields)
    assert response.status_code == 200, response.text
    assert "canary" in proxy.provider.requests[0].http.headers["Authorization"]
    records = proxy.stack.read_records("responses") + proxy.stack.read_records("decisions")
    record_text = str([(record.value(), record.headers()) for record in records])
    assert [
        word for word in ("canary", "user_api_key", proxy.provider.url) if word in record_text
    ] == []
    event_id = read_last_event(proxy)["event_id"]
    event_records = [r for r in records if r.key().decode() == event_id]
    assert [dict(r.headers())["traceparent"].decode() for r in event_records] == [parent] * 2


@pytest.mark.parametrize(
    "fields",
    [
        {"guardrails": []},
        {"disable_global_guardrails": True},
        {"metadata": {"disable_global_guardrails": True}},
        {"proxy_server_request": {"scoregate": {"call_type": "other"}}},
    ],
    ids=str,
)
def test_a_request_cannot_turn_the_check_off(proxy, fields):
    response = post_request(proxy, BANNED_ANSWER, **fields)
    assert (response.status_code, BANNED_ANSWER in response.text) == (400, False)


@pytest.mark.parametrize(
    ("api", "fields", "expected_cause"),
    [
        ("completions", {"prompt": BANNED_ANSWER}, "unchecked"),
        (
            "messages",
            {"messages": [{"role": "user", "content": BANNED_ANSWER}], "max_tokens": 9},
            "unchecked",
        ),
        ("../v1beta/models/m:generateContent", {"contents": []}, "unchecked"),
        ("../openai/v1/chat/completions", {"messages": []}, "unchecked"),
        (
            "rag/query",
            {"messages": QUESTION, "retrieval_config": {"vector_store_id": "v"}},
            "unchecked",
        ),
        ("../rag/query", {"messages": QUESTION}, "unchecked"),
        ("../queue/chat/completions", {"messages": QUESTION, "priority": 0}, "unchecked"),
        ("../cursor/chat/completions", {"messages": QUESTION}, "unchecked"),
        ("threads/t1/runs", {"assistant_id": "a1"}, "unchecked"),
        ("responses/compact", {}, "unchecked"),
        ("route-of-a-later-release", {}, "unchecked"),
        ("chat", {"verdictan": {"context": ["Depot 9"]}}, "context_documents"),
        ("responses", {"background": True}, "unchecked"),
        ("chat", {"verdictan": "legal"}, "must be an object"),
        ("chat", {"verdictan": {"metadata": 1}}, "must be an object"),
    ],
)
def test_what_cannot_be_checked_is_refused_before_the_provider(proxy, api, fields, expected_cause):
    response = post_request(proxy, api=api, **fields)
    assert (response.status_code, expected_cause in response.text) == (400, True), response.text
    assert proxy.provider.requests == []


def test_a_stored_response_cannot_be_fetched(proxy):
    url = f"{proxy.url}/v1/responses/{post_request(proxy, api='responses').json()['id']}"
    response = httpx.get(url, headers={"Authorization": f"Bearer {MASTER_KEY}"}, timeout=60)
    assert (response.status_code, "unchecked" in response.text) == (400, True), response.text


@APIS
@STREAM_MODES
def test_masked_answer_keeps_the_rest(proxy, api, stream):
    answer = caller.request_answer(
        proxy, f"Card {CARD} is on file.", api, stream, api_key=MASTER_KEY
    )
    assert answer == f"Card {MASKED_CARD} is on file."
    assert CARD not in post_request(proxy, f"Card {CARD} is on file.", api, stream=stream).text


@APIS
@STREAM_MODES
def test_retry_calls_the_provider_again(proxy, api, stream):
    proxy.provider.answer = send_answers("A draft, of a good length.", VALID_ANSWER)
    assert caller.request_answer(proxy, "Where?", api, stream, api_key=MASTER_KEY) == VALID_ANSWER
    first_request, second_request = proxy.provider.requests
    assert first_request.body == second_request.body
    assert read_last_event(proxy)["retry_number"] == 1


def test_block_stands_after_the_last_retry(proxy):
    response = post_request(proxy, "A draft, of a good length.")
    assert (response.status_code, len(proxy.provider.requests)) == (400, 2)


def test_only_the_header_chooses_the_policy(proxy):
    assert "quality.unknown_policy" in post_request(proxy, headers={"X-Policy": "other"}).text
    assert post_request(proxy, headers={"X-Policy": "test"}).status_code == 200
    forged_request = {"headers": {"x-policy": "other"}, "scoregate": {"is_retry": True}}
    post_request(proxy, "A forged request, of a good length.", proxy_server_request=forged_request)
    event = read_last_event(proxy)
    assert (event["policy"], "forged" in str(event["response"])) == (None, True)


def test_embeddings_pass(proxy):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
    usage = {"prompt_tokens": 1, "total_tokens": 1}
    proxy.provider.set_response({"object": "list", "model": "m", "data": data, "usage": usage})
    assert post_request(proxy, api="embeddings").json()["data"] == data


def test_incomplete_responses_stream_releases_nothing(proxy):
    delta = {"type": "response.output_text.delta", "item_id": "i", "delta": VALID_ANSWER}
    frame = encode_frames([delta | {"output_index": 0, "content_index": 0}])
    proxy.provider.set_response(frame, content_type=EVENT_STREAM)
    response = post_request(proxy, "Where?", "responses", stream=True)
    assert ("response.failed" in response.text, VALID_ANSWER in response.text) == (True, False)


def test_incomplete_chat_stream_releases_nothing(proxy):
    proxy.provider.set_response(caller.encode_chat_chunk(VALID_ANSWER), content_type=EVENT_STREAM)
    response = post_request(proxy, "Where?", stream=True)
    assert ("error" in response.text, VALID_ANSWER in response.text) == (True, False)


def test_an_exchange_too_large_for_an_event_is_withheld(proxy):
    proxy.provider.set_response(build_chat_response(VALID_ANSWER))
    assert post_request(proxy, verdictan={"context_documents": ["x" * 2**23]}).status_code == 413


def test_a_guardrail_set_on_one_model_checks_each_of_its_answers_once(stack, tmp_path):
    stack.start_worker(write_ban_policy(tmp_path / "p.yaml"))
    request_modes = [(api, stream) for api in ("chat", "responses") for stream in (False, True)]
    with Provider() as provider, run_litellm(stack, provider, is_per_model=True) as proxy:
        for api, stream in request_modes:
            good, bad = (
                post_request(proxy, text, api, stream=stream).text
                for text in (VALID_ANSWER, BANNED_ANSWER)
            )
            assert (VALID_ANSWER in good, BANNED_ANSWER in bad, "quality policy" in bad) == (
                True,
                False,
                True,
            )
            provider.answer = send_answers("A draft, of a good length.", VALID_ANSWER)
            assert VALID_ANSWER in post_request(proxy, "Where?", api, stream=stream).text
            provider.answer = echo_question
    assert len(stack.read_records("responses")) == 4 * len(request_modes)


def test_without_workers_the_breaker_stops_provider_calls(stack):
    with Provider() as provider, run_litellm(stack, provider, timeout=0.5) as proxy:
        responses = [post_request(proxy, stream=bool(number % 2)) for number in range(10)]
        assert {(r.status_code, VALID_ANSWER in r.text) for r in responses} == {(503, False)}
        assert len(provider.requests) < len(responses)
        assert {r.headers["x-should-retry"] for r in responses[::2]} == {"false"}


def test_a_wrong_setting_fails_requests_and_is_named_in_the_log(stack):
    with Provider() as provider, run_litellm(stack, provider, timeuot=5) as proxy:
        assert [post_request(proxy).status_code for _ in range(2)] == [503, 503]
        assert proxy.log.read_text().count("Scoregate cannot start") == 2
        assert "timeuot" in proxy.log.read_text()


def test_every_model_route_is_checked_or_closed(proxy):
    """The routes come from the OpenAPI document of the installed LiteLLM release."""
    paths = httpx.get(f"{proxy.url}/openapi.json", timeout=120).json()["paths"]
    model_routes = re.compile(r"chat|complet|respons|messages|rag|Content|runs|interactions")
    paths = [path for path in paths if "post" in paths[path] and model_routes.search(path)]
    assert len(paths) > 20
    for path in paths:
        fields = {} if "responses" in path else {"messages": QUESTION}
        response = post_request(proxy, BANNED_ANSWER, ".." + re.sub(r"{.*?}", "m", path), **fields)
        assert (response.status_code, BANNED_ANSWER in response.text) == (400, False), path
        assert re.search("unchecked|quality policy", response.text), path


def test_administration_routes_stay_open(proxy):
    headers = {"Authorization": f"Bearer {MASTER_KEY}"}
    for path in ("/v1/models", "/v1/models/m", "/model/info", "/health/readiness"):
        assert httpx.get(proxy.url + path, headers=headers, timeout=60).status_code == 200, path


def test_opened_route_still_refuses_a_call_type_that_is_not_checked(stack):
    open_routes = ["/v1/responses/*", "/v1/completions", "/guardrails/**"]
    with Provider() as provider, run_litellm(stack, provider, open_routes=open_routes) as proxy:
        for api in ("responses/compact", "completions"):
            response = post_request(proxy, api=api, prompt="Where?")
            assert (response.status_code, "call type" in response.text) == (400, True)
        headers = {"Authorization": f"Bearer {MASTER_KEY}"}
        response = httpx.get(f"{proxy.url}/guardrails/list", headers=headers, timeout=120)
        assert response.status_code == 200
        assert not any(request.http.method == "POST" for request in provider.requests)


def test_fallback_for_a_json_request_is_a_refusal(fallback_proxy):
    response = post_request(fallback_proxy, BANNED_ANSWER, response_format={"type": "json_object"})
    assert response.json()["choices"][0]["message"]["refusal"] == FALLBACK_MESSAGE
