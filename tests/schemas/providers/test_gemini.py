"""What is particular to Gemini. `test_contract.py` has the behaviour that all adapters share."""

import base64
import json

import jsonschema_rs
import pytest
from google.genai import types

from scoregate_schemas.errors import BrokenStreamError, InputError, ProviderError
from scoregate_schemas.exchange import Document, ToolCall, ToolName
from scoregate_schemas.providers.registry import get_adapter, read_exchange, redact_request
from scoregate_scorer import Scorer
from tests.schemas.providers.samples import (
    ANSWER,
    SAMPLES,
    assemble_stream,
    build_call_part,
    build_candidate,
    build_gemini_response,
    encode_events,
    read_choices,
    read_delivered_text,
)
from tests.support.gemini_streams import build_gemini_chunk, build_gemini_events
from tests.support.policies import build_policy

ADAPTER = get_adapter("gemini")
TIMETABLE = "Parcels from Leeds arrive on Monday. Zürich takes longer?>"
PDF_PART = {"inlineData": {"mimeType": "application/pdf", "data": "JVBERi0x"}}


def build_text_file(text, encode=base64.b64encode, **fields):
    return {
        "inlineData": {"mimeType": "text/plain", "data": encode(text.encode()).decode()} | fields
    }


def read_request(*parts, **fields):
    """Read the request as a worker does, after its redaction."""
    return read_exchange(redact_request({"contents": [{"parts": list(parts)}]} | fields), {})


def assemble_events(*events):
    return assemble_stream(ADAPTER, encode_events(*events))


@pytest.mark.parametrize(
    "request_body",
    [
        {
            "system_instruction": {"parts": {"text": "Be brief."}},
            "contents": {"parts": {"text": "Hi"}},
        },
        {"systemInstruction": "Be brief.", "contents": "Hi"},
        {"systemInstruction": {"parts": ["Be brief."]}, "contents": ["Hi"]},
    ],
)
def test_each_form_of_a_request_is_read(request_body):
    messages = read_exchange(redact_request(request_body), {}).messages
    assert [message[:2] for message in messages] == [("system", "Be brief."), ("user", "Hi")]


def test_function_responses_match_their_calls_by_id_or_in_order():
    def build_result(response, **fields):
        return {"function_response": {"name": "track", "response": response, **fields}}

    calls = [{"function_call": {"name": "track", "args": {"n": n}, "id": f"c{n}"}} for n in (1, 2)]
    contents = [
        {"parts": {"text": "Where?"}},
        {"role": "model", "parts": [{"text": "Hidden", "thought": True}, *calls]},
        {"parts": [build_result({"output": "York"}, id="c2"), build_result({"token": 5}, id="c1")]},
        {"role": "model", "parts": [build_call_part("track", n=3), build_call_part("track", n=4)]},
        {
            "role": "function",
            "parts": [build_result({"error": "lost"}), build_result({"result": [1]})],
        },
    ]
    exchange = read_exchange(redact_request({"contents": contents}), {})
    assert [(m.text, m.tool_call.arguments) for m in exchange.messages if m.role == "tool"] == [
        ("York", '{"n": 2}'),
        ('{"token": 5}', '{"n": 1}'),
        ('{"error": "lost"}', '{"n": 3}'),
        ("[1]", '{"n": 4}'),
    ]
    assert (exchange.question, exchange.messages[1].text) == ("Where?", "")
    assert list(map(len, exchange.tool_calls_by_turn)) == [0, 4]


@pytest.mark.parametrize(
    ("arguments", "is_valid"),
    [
        ({"ids": [1], "note": None, "stop": {"name": "York"}}, True),
        ({"ids": []}, False),
        ({"ids": [3]}, False),
        ({"ids": [1], "note": 5}, False),
        ({"ids": [1], "stop": {}}, False),
    ],
)
def test_parameters_are_converted_to_json_schema(arguments, is_valid):
    parameters = {
        "type": "OBJECT",
        "defs": {"Token": {"type": "OBJECT", "required": ["name"]}},
        "properties": {
            "ids": {"type": "ARRAY", "min_items": "1", "items": {"type": "INTEGER", "enum": ["1"]}},
            "note": {"type": "STRING", "nullable": True},
            "stop": {"any_of": [{"ref": "#/defs/Token"}]},
        },
    }
    tools = {"function_declarations": {"name": "track", "parameters": parameters}}
    schema = read_request({"text": "Hi"}, tools=tools).tool_schemas[ToolName("track")]
    assert jsonschema_rs.validator_for(schema).is_valid(arguments) is is_valid


@pytest.mark.parametrize(
    "encode", [base64.b64encode, lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")]
)
def test_inline_text_is_a_document(encode):
    exchange = read_request(build_text_file(TIMETABLE, encode, displayName="Timetable"))
    assert exchange.documents == [Document(TIMETABLE, ("Timetable",))]
    assert not exchange.embedded_context.has_unreadable_document


def test_grounding_chunks_and_code_output_are_context():
    chunks = [
        {"retrievedContext": {"title": "Timetable", "text": "Monday"}},
        {"retrievedContext": {"ragChunk": {"text": "Friday"}}},
        {"maps": {"text": "Open daily"}},
    ]
    output = {"codeExecutionResult": {"output": "42"}}
    response = build_gemini_response(output, ANSWER, groundingMetadata={"groundingChunks": chunks})
    exchange = read_exchange({}, ADAPTER.redact_response(response))
    assert exchange.documents == [("Monday", ("Timetable",)), ("Friday", ()), ("Open daily", ())]
    assert [message.text for message in exchange.hosted_tool_results] == ["42"]


@pytest.mark.parametrize(
    ("part", "request_fields", "candidate_fields", "is_scored"),
    [
        ({"text": "When?"}, {}, {}, True),
        (PDF_PART, {}, {}, False),
        ({"file_data": {"mime_type": "text/plain", "file_uri": "files/1"}}, {}, {}, False),
        ({"inlineData": {"mimeType": "text/plain", "data": "/w=="}}, {}, {}, False),
        ({"functionResponse": {"name": "read", "parts": [PDF_PART]}}, {}, {}, False),
        ({"text": "When?"}, {"cachedContent": "cachedContents/1"}, {}, False),
        ({"text": "When?"}, {}, {"groundingMetadata": {"groundingChunks": [{"web": {}}]}}, False),
        ({"text": "When?"}, {}, {"urlContextMetadata": {"urlMetadata": [{}]}}, False),
    ],
)
def test_unreadable_context_leaves_faithfulness_unscored(
    part, request_fields, candidate_fields, is_scored
):
    rules = {"thresholds": {"min_faithfulness": 0.8}, "reading": {"context_roles": ["tool"]}}
    scorer = Scorer(build_policy(rules))
    request = read_request(build_text_file(TIMETABLE), part, **request_fields).request
    response = build_gemini_response("Customs in Oslo charge 80 euros.", **candidate_fields)
    result = scorer.score(request, response)
    assert result.outcome == ("block" if is_scored else "allow")
    assert (result.details["metrics"]["faithfulness"] is not None) is is_scored


def test_redaction_removes_media_and_tool_credentials():
    file_part = {"fileData": {"mimeType": "video/mp4", "fileUri": "https://example.com/private"}}
    transport = {"url": "https://example.com/?key=private", "headers": {"X-Auth": "private"}}
    tools = [
        {"mcpServers": [{"streamableHttpTransport": transport}]},
        {"retrieval": {"externalApi": {"apiAuth": {"apiKeyConfig": {"apiKeyString": "private"}}}}},
        {"exaAiSearch": {"api_key": "private"}},
    ]
    result = {"functionResponse": {"name": "read", "parts": [PDF_PART]}}
    published = json.dumps(read_request(file_part, result, tools=tools).request)
    assert "private" not in published
    assert "JVBERi0x" not in published
    assert "video/mp4" in published


@pytest.mark.parametrize("key", ["contents", "tools"])
def test_redaction_rejects_deep_nesting_in_contents_and_tools(key):
    deep_object = json.loads('{"a":' * 900 + "1" + "}" * 900)
    with pytest.raises(InputError, match="deeper"):
        ADAPTER.redact_request({key: [{"properties": deep_object}]})


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        (build_candidate("It", " is", finishReason=1), ("It is", "stop")),
        (build_candidate("It", finishReason="MAX_TOKENS"), ("It", "length")),
        (build_candidate(build_call_part("track"), finishReason="STOP"), ("", "tool_calls")),
        (build_candidate({"audioTranscription": {"text": "Hi"}}), ("Hi", None)),
        ({"content": {}, "finishReason": "SAFETY"}, ("", "content_filter")),
        ({"finishReason": "RECITATION"}, ("", "content_filter")),
        ({"finishReason": "MALFORMED_FUNCTION_CALL"}, ("", "malformed_function_call")),
    ],
)
def test_candidate_has_the_neutral_finish_reason(candidate, expected):
    [choice] = read_choices({"candidates": [candidate]})
    assert (choice.text, choice.finish_reason) == expected


def test_blocked_prompt_reads_as_a_filtered_answer():
    response = {"promptFeedback": {"blockReason": "SAFETY", "blockReasonMessage": "Not allowed."}}
    for body in (response, assemble_events(response)):
        [choice] = read_choices(body)
        assert (choice.text, choice.finish_reason) == ("", "content_filter")
        assert choice.other_text == "Not allowed."


@pytest.mark.parametrize(
    "candidate",
    ["text", {"content": "text"}, {"content": {"parts": [7]}}, build_candidate({"text": [1]})],
)
def test_unexpected_type_makes_the_response_unreadable(candidate):
    assert read_choices({"candidates": [candidate]}) == []
    with pytest.raises(BrokenStreamError):
        assemble_events({"candidates": [candidate]})


@pytest.mark.parametrize("options", [{}, {"exclude_none": True}, {"by_alias": True}])
def test_responses_of_the_sdk_are_read_like_the_wire_format(options):
    def dump_response(response):
        return types.GenerateContentResponse.model_validate(response).model_dump(
            mode="json", **options
        )

    parts = [{"text": "Look.", "thought": True}, "It", " is", build_call_part("track", parcel="A7")]
    response = dump_response(build_gemini_chunk(*parts, finishReason="STOP"))
    events = list(map(dump_response, build_gemini_events(parts)))
    assert [delta.text for delta in ADAPTER.read_text_deltas(events[1])] == ["It"]
    for body in (response, assemble_events(*events)):
        exchange = read_exchange({}, body)
        [choice] = exchange.choices
        assert (choice.text, choice.reasoning, choice.finish_reason) == (
            "It is",
            "Look.",
            "tool_calls",
        )
        assert choice.tool_calls == [ToolCall("track", '{"parcel": "A7"}')]
        assert (exchange.model, exchange.response_id) == ("m-2027", "r1")


def test_stream_is_complete_when_every_candidate_has_finished():
    events = build_gemini_events(["A", "B"], ["C", "D", "E"])
    assert [choice.text for choice in read_choices(assemble_events(*events))] == ["AB", "CDE"]
    with pytest.raises(BrokenStreamError, match="ended early"):
        assemble_events(*events[:-1])


def test_phrase_across_parts_of_a_transcript_is_read():
    parts = [{"audioTranscription": {"text": text}} for text in ("zebra", "fish")]
    assert "zebrafish" in read_delivered_text(assemble_events(*build_gemini_events(["Hi", *parts])))


def build_partial_call(path, **value):
    return {"functionCall": {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}}


def test_partial_arguments_are_assembled():
    parts = [
        {"functionCall": {"name": "book", "willContinue": True}},
        build_partial_call("$.stops[0].name", stringValue="Yo", willContinue=True),
        build_partial_call("$.stops[0].name", stringValue="rk"),
        build_partial_call("$.stops[1]", nullValue="NULL_VALUE"),
        build_partial_call("$['a b']", numberValue=0),
        {"functionCall": {}},
        build_call_part("pay"),
    ]
    [choice] = read_choices(assemble_events(*build_gemini_events(parts)))
    assert [(call.name, json.loads(call.arguments)) for call in choice.tool_calls] == [
        ("book", {"stops": [{"name": "York"}, None], "a b": 0}),
        ("pay", {}),
    ]


@pytest.mark.parametrize("paths", [["$.a[999999999]"], ["$.a", "$.a.b"], ["a"], ["$" + ".a" * 65]])
def test_invalid_argument_path_breaks_the_stream(paths):
    parts = [build_partial_call(path, stringValue="x") for path in paths]
    with pytest.raises(BrokenStreamError):
        assemble_events(*build_gemini_events(parts))


@pytest.mark.parametrize("indent", [None, 2])
def test_bare_json_in_a_stream_is_an_error(indent):
    error = {"error": {"code": 503, "message": f"Failed after: {ANSWER}", "status": "UNAVAILABLE"}}
    stream = encode_events(build_gemini_response("It")) + json.dumps(error, indent=indent).encode()
    with pytest.raises(ProviderError) as raised:
        assemble_stream(ADAPTER, stream)
    assert (raised.value.status, raised.value.code) == (503, "UNAVAILABLE")
    assert ANSWER not in raised.value.message


@pytest.mark.parametrize(
    "chunk",
    [
        build_gemini_response(build_call_part("pay")),
        build_gemini_response(PDF_PART),
        build_gemini_response({"audioTranscription": {"text": "Hi"}}),
        build_gemini_response("Hi", finishReason="STOP"),
        build_gemini_response("Hi", groundingMetadata={"groundingSupports": [{}]}),
    ],
)
def test_chunk_waits_for_the_final_decision(chunk):
    assert ADAPTER.read_text_deltas(chunk) is None


def test_fallback_has_each_candidate_without_grounding_or_token():
    response = SAMPLES["gemini"].response
    candidates = [candidate | {"continuationToken": "dA=="} for candidate in response["candidates"]]
    fallback = ADAPTER.build_fallback_response({}, response | {"candidates": candidates}, "Sorry.")
    assert fallback["candidates"] == [
        build_candidate("Sorry.", finishReason="STOP", index=index) for index in (0, 1)
    ]


@pytest.mark.parametrize("key", ["continuationToken", "continuation_token"])
def test_caller_cannot_send_a_continuation_token(key):
    with pytest.raises(InputError, match="continuationToken"):
        ADAPTER.validate_request({key: "dA=="})
    with pytest.raises(InputError, match="continuationToken"):
        ADAPTER.read_url_fields("/v1/models/m:generateContent", {key})
    assert ADAPTER.build_upstream_request({"contents": "Hi", key: None}) == {"contents": "Hi"}


def test_redaction_removes_the_path_of_an_mcp_server():
    server = {"streamableHttpTransport": {"url": "https://m.example/canary"}}
    request = {"contents": "Hello?", "tools": [{"mcpServers": [server]}]}
    assert "canary" not in str(get_adapter("gemini").redact_request(request))
