"""Sample bodies of each provider API. The contract tests fail for an adapter without samples."""

import json
from dataclasses import dataclass

from scoregate_schemas.providers.registry import read_exchange

ANSWER = "It arrives on Monday."
QUESTION = "Where is my parcel?"
CREDENTIAL = "sk-private"
SCHEMA = {"type": "object", "required": ["eta"]}
LOGPROB = {
    "token": "It",
    "logprob": -0.5,
    "top_logprobs": [{"token": "Alternative", "logprob": -3}],
}


@dataclass
class Samples:
    request: dict  # two user turns, which call `log_in` and then `track`
    json_request: dict  # asks for `SCHEMA`
    response: dict  # answers `ANSWER`, with text in many other fields
    stream_events: list
    rate_limit_response: dict
    rate_limit_events: list
    logprobs: tuple = (-0.5,)  # of `response` and of the stream


def encode_events(*events):
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)


def assemble_stream(adapter, stream, chunk_bytes=10**7):
    assembler = adapter.create_stream_assembler()
    for offset in range(0, len(stream), chunk_bytes):
        assembler.feed(stream[offset : offset + chunk_bytes])
    return assembler.finish()


def read_choices(response):
    return read_exchange({}, response).choices


def read_delivered_text(response):
    """Return all the text that a ban searches."""
    return "\n".join(
        text
        for choice in read_choices(response)
        for text in (
            *(choice.text, choice.reasoning, choice.other_text),
            *(call.unescaped_arguments for call in choice.tool_calls),
        )
    )


def build_chat_response(**message):
    return {"choices": [{"message": message}]}


def build_chunk(index=0, **delta):
    return {"choices": [{"index": index, "delta": delta}]}


def build_message(text, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def build_event(name, **fields):
    return {"type": f"response.{name}", **fields}


def build_closing_event(*output):
    return build_event("completed", response={"output": list(output)})


def build_chat_call(name):
    function = {"name": name, "arguments": '{"parcel": "A7"}'}
    return {
        "role": "assistant",
        "tool_calls": [{"id": "1", "type": "function", "function": function}],
    }


def build_call_item(name, **fields):
    return {"type": "function_call", "call_id": "1", "name": name, "arguments": "{}", **fields}


_IDENTITY = {"model": "m", "user": "u1", "safety_identifier": "s1", "metadata": {"tenant": "acme"}}
_ENVELOPE = {"id": "r1", "model": "m-2027", "vendor": {"notes": ["a", {"remark": "b"}]}}
_ANNOTATION = {"type": "url_citation", "title": "Depots", "url": "https://example.com/depots"}
_MCP_TOOL = {"type": "mcp", "headers": {"Authorization": CREDENTIAL}}
_RATE_LIMIT = {"code": "rate_limit_exceeded", "message": "Slow down.", "partial_answer": ANSWER}

_CHAT = Samples(
    request=_IDENTITY
    | {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hello"},
            build_chat_call("log_in"),
            {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
            build_chat_call("track"),
            {"role": "tool", "tool_call_id": "1", "content": "Leeds"},
        ],
        "tools": [{"type": "function", "function": {"name": "track", "parameters": SCHEMA}}],
        "data_sources": [{"type": "azure_search", "parameters": {"key": CREDENTIAL}}],
    },
    json_request={"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
    response=_ENVELOPE
    | {
        "debug": {"request": {"api_key": CREDENTIAL}},
        "choices": [
            {
                "finish_reason": "stop",
                "stop_text": "END",
                "logprobs": {"content": [LOGPROB]},
                "message": {
                    "role": "assistant",
                    "content": ANSWER,
                    "refusal": "No.",
                    "reasoning_content": "Check the depot.",
                    "reasoning": "A second version.",
                    "reasoning_details": [{"type": "reasoning.summary", "summary": "A summary."}],
                    "audio": {"id": "a1", "data": "UklGRg==", "transcript": "Spoken."},
                    "annotations": [_ANNOTATION],
                    "images": [{"type": "image", "caption": "A van.", "password": "hunter2"}],
                },
            },
            {"finish_reason": "tool_calls", "message": build_chat_call("track")},
        ],
    },
    stream_events=[
        _ENVELOPE | build_chunk(role="assistant", reasoning_content="Check", reasoning="Second"),
        build_chunk(reasoning_details=[{"type": "reasoning.text", "text": "A detail."}]),
        {"choices": [{"delta": {"content": ANSWER}, "logprobs": {"content": [LOGPROB]}}]},
        {"choices": [{"delta": {"refusal": "No."}, "message": {"content": "Repeated."}}]},
        build_chunk(audio={"transcript": "Spoken."}, annotations=[_ANNOTATION], future="text"),
        build_chunk(1, **build_chat_call("track")),
        {"citations": ["overwritten"], "choices": []},
        {"citations": ["last"], "choices": [{"delta": {}, "finish_reason": "stop", "hint": "a"}]},
    ],
    rate_limit_response={"error": _RATE_LIMIT},
    rate_limit_events=[build_chunk(content="It"), {"error": _RATE_LIMIT}],
)

_ANSWER_PART = {
    "type": "output_text",
    "text": ANSWER,
    "annotations": [_ANNOTATION],
    "logprobs": [LOGPROB],
}
_RESPONSE = _ENVELOPE | {
    "status": "completed",
    "instructions": "Be brief.",
    "tools": [_MCP_TOOL],
    "reasoning": "Not the request's options.",
    "output_text": "A repetition.",
    "output": [
        {"type": "reasoning", "summary": [{"text": "A summary."}], "encrypted_content": "gAAAA"},
        build_message("I will check.", phase="commentary"),
        {"type": "tool_search_output", "tools": [_MCP_TOOL]},
        {"type": "computer_call", "actions": [{"type": "type", "text": "typed"}]},
        {"type": "shell_call", "action": {"commands": ["ls"], "env": {"API_KEY": "generated"}}},
        {"type": "program", "code": "print(1)"},
        {"type": "image_generation_call", "revised_prompt": "A van.", "result": "iVBORw0K"},
        {"type": "mcp_call", "name": "find", "arguments": "{}", "output": {"secret": "found"}},
        {"type": "message", "role": "assistant", "content": [_ANSWER_PART]},
    ],
}
_RESPONSES = Samples(
    request=_IDENTITY
    | {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": "Hello"},
            build_call_item("log_in"),
            {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]},
            build_call_item("track"),
            {"type": "function_call_output", "call_id": "1", "output": "Leeds"},
        ],
        "tools": [{"type": "function", "name": "track", "parameters": SCHEMA}, _MCP_TOOL],
    },
    json_request={"text": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    response=_RESPONSE,
    stream_events=[
        build_event(
            "created", response={"tools": [_MCP_TOOL], "output": [build_message("Early.")]}
        ),
        build_event("output_item.added", output_index=0, item=build_message("Added.")),
        build_event("output_item.added", output_index=2, item=_RESPONSE["output"][2]),
        build_event("content_part.added", part={"type": "output_text", "text": "A part."}),
        build_event("reasoning_summary_text.delta", output_index=0, delta="Thinking"),
        build_event("function_call_arguments.delta", output_index=1, delta='{"a": 1}'),
        build_event("output_text.delta", output_index=8, delta=ANSWER, logprobs=[LOGPROB]),
        build_event("output_text.annotation.added", annotation=_ANNOTATION | {"title": "Other"}),
        build_event("output_text.done", output_index=8, text=ANSWER),
        build_event("output_item.done", item={"type": "program", "code": "dropped"}),
        build_event("future", payload={"remark": "new"}),
        build_event("completed", response=_RESPONSE),
    ],
    rate_limit_response={"object": "response", "status": "failed", "error": _RATE_LIMIT},
    rate_limit_events=[build_event("failed", response={"status": "failed", "error": _RATE_LIMIT})],
)


def build_text_block(text, **fields):
    return {"type": "text", "text": text, **fields}


def build_tool_use(name, kind="tool_use", **arguments):
    return {"type": kind, "id": "1", "name": name, "input": arguments}


def build_block_events(index, block, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


_PDF = {"type": "document", "source": {"type": "base64", "data": "iVBORw0K"}, "title": "Terms"}
_CITATION = {"type": "char_location", "cited_text": "Monday", "document_title": "Timetable"}
_SEARCH_HIT = {"type": "web_search_result", "title": "Depots", "encrypted_content": "gAAAA"}
_HOSTED_BLOCKS = [
    {"type": "redacted_thinking", "data": "gAAAA"},
    build_tool_use("web_search", "server_tool_use", query="depots", password="hunter2"),
    {"type": "web_search_tool_result", "content": [_SEARCH_HIT]},
    {"type": "web_fetch_tool_result", "content": {"type": "web_fetch_result", "content": _PDF}},
    {"type": "future", "payload": {"remark": "new"}},
]
_MESSAGES_ERROR = {
    "type": "error",
    "error": {
        "type": "rate_limit_error",
        "message": "Slow down.",
        "details": {"error_code": "rate_limit_exceeded"},
    },
}
_MESSAGE = _ENVELOPE | {
    "type": "message",
    "role": "assistant",
    "usage": {"input_tokens": 9, "output_tokens": 1, "service_tier": "standard"},
    "debug": {"request": {"api_key": CREDENTIAL}},
}
_MESSAGES = Samples(
    request={
        "model": "m",
        "metadata": {"user": "u1", "safety_identifier": "s1", "tenant": "acme"},
        "system": [build_text_block("Be brief.")],
        "messages": [
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": [*_HOSTED_BLOCKS[:1], build_tool_use("log_in")]},
            {"role": "user", "content": [_PDF, build_text_block(QUESTION)]},
            {"role": "assistant", "content": [build_tool_use("track", parcel="A7")]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Leeds"}],
            },
        ],
        "tools": [{"name": "track", "input_schema": SCHEMA}],
        "mcp_servers": [
            {"url": f"https://example.com/{CREDENTIAL}", "authorization_token": CREDENTIAL}
        ],
    },
    json_request={"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    response=_MESSAGE
    | {
        "stop_reason": "end_turn",
        "stop_sequence": "END",
        "stop_details": {"explanation": "A detail."},
        "content": [
            {"type": "thinking", "thinking": "Check the depot.", "signature": "gAAAA"},
            *_HOSTED_BLOCKS,
            build_text_block(ANSWER[:14]),
            build_text_block(ANSWER[14:], citations=[_CITATION]),
            build_tool_use("track", parcel="A7"),
        ],
    },
    stream_events=[
        {"type": "message_start", "message": _MESSAGE | {"content": [build_text_block("Early.")]}},
        {"type": "ping", "remark": "a"},
        *build_block_events(
            1,
            {"type": "thinking", "thinking": "First"},
            {"type": "thinking_delta", "thinking": "Check", "future": "text"},
            {"type": "signature_delta", "signature": "gAAAA"},
        ),
        *build_block_events(
            2,
            build_text_block("Added.", citations=[_CITATION | {"cited_text": "Friday"}]),
            {"type": "citations_delta", "citation": _CITATION},
            {"type": "text_delta", "text": ANSWER},
            {"type": "thinking_delta", "thinking": "Misplaced"},
        ),
        *build_block_events(
            3,
            build_tool_use("track", replaced="value"),
            {"type": "input_json_delta", "partial_json": '{"parcel": "A7"}'},
        ),
        *build_block_events(
            4, {"type": "compaction"}, {"type": "compaction_delta", "content": "a"}
        ),
        *(e for i, block in enumerate(_HOSTED_BLOCKS, 5) for e in build_block_events(i, block)),
        {"type": "future", "payload": {"remark": "new"}},
        {"type": "message_delta", "delta": {"stop_sequence": "overwritten", "content": "b"}},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn", "stop_sequence": "END"},
            "usage": {"output_tokens": 7, "service_tier": "priority"},
        },
        {"type": "message_stop", "remark": "c"},
    ],
    rate_limit_response=_MESSAGES_ERROR,
    rate_limit_events=[*build_block_events(0, build_text_block("It")), _MESSAGES_ERROR],
    logprobs=(),
)


def build_candidate(*parts, **fields):
    """A part that is a string is a text part of Gemini."""
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"content": {"role": "model", "parts": parts}, **fields}


def build_gemini_response(*parts, **candidate_fields):
    return {"candidates": [build_candidate(*parts, **candidate_fields)]}


def build_call_part(name, **arguments):
    return {"functionCall": {"name": name, "args": arguments}}


_GEMINI_ENVELOPE = {"responseId": "r1", "modelVersion": "m-2027", "vendor": _ENVELOPE["vendor"]}
_GEMINI_LOGPROBS = {
    "chosenCandidates": [{"token": "It", "logProbability": -0.5}],
    "topCandidates": [{"candidates": [{"token": "Alternative", "logProbability": -3}]}],
}
_GROUNDING = {
    "webSearchQueries": ["parcel"],
    "groundingChunks": [{"web": {"uri": "https://example.com/depots", "title": "Depots"}}],
    "groundingSupports": [{"segment": {"text": "It arrives"}, "groundingChunkIndices": [0]}],
}
_OTHER_PARTS = [
    {"text": "Check the depot.", "thought": True, "thoughtSignature": "gAAAA"},
    {"executableCode": {"language": "PYTHON", "code": "print(1)"}},
    {"toolResponse": {"id": "t1", "response": {"secret": "found"}}},
    {"inlineData": {"mimeType": "image/png", "data": "iVBORw0K", "displayName": "A van."}},
    {"audioTranscription": {"text": "Spoken."}},
]
_GEMINI_RATE_LIMIT = _RATE_LIMIT | {"code": 429, "details": [{"reason": "rate_limit_exceeded"}]}
_GEMINI = Samples(
    request={
        "model": "m",
        "labels": {"user": "u1", "safety_identifier": "s1", "tenant": "acme"},
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Hello"}]},
            {"role": "model", "parts": [build_call_part("log_in")]},
            {"parts": [{"text": QUESTION}, {"inlineData": {"data": "UklGRg=="}}]},
            {"role": "model", "parts": [build_call_part("track") | {"thoughtSignature": "gAAAA"}]},
            {"parts": [{"functionResponse": {"name": "track", "response": {"result": "Leeds"}}}]},
        ],
        "tools": [
            {"functionDeclarations": [{"name": "track", "parameters": SCHEMA}]},
            {"googleMaps": {"authConfig": {"apiKeyConfig": {"apiKeyString": CREDENTIAL}}}},
        ],
    },
    json_request={"generationConfig": {"responseJsonSchema": SCHEMA}},
    response=_GEMINI_ENVELOPE
    | {
        "debug": {"request": {"api_key": CREDENTIAL}},
        "candidates": [
            build_candidate(
                *_OTHER_PARTS,
                ANSWER,
                finishReason="STOP",
                finishMessage="END",
                groundingMetadata=_GROUNDING,
                logprobsResult=_GEMINI_LOGPROBS,
            ),
            build_candidate(build_call_part("track", parcel="A7"), finishReason="STOP", index=1),
        ],
    },
    stream_events=[
        _GEMINI_ENVELOPE | build_gemini_response(*_OTHER_PARTS, future="text"),
        build_gemini_response(
            ANSWER, groundingMetadata=_GROUNDING, logprobsResult=_GEMINI_LOGPROBS
        ),
        build_gemini_response(
            {"functionCall": {"name": "track", "willContinue": True}},
            {"functionCall": {"partialArgs": [{"jsonPath": "$.parcel", "stringValue": "A7"}]}},
            index=1,
            finishReason="STOP",
        ),
        {"modelStatus": {"message": "overwritten"}},
        {"modelStatus": {"message": "last"}} | build_gemini_response(finishReason="STOP"),
    ],
    rate_limit_response={"error": _GEMINI_RATE_LIMIT},
    rate_limit_events=[build_gemini_response("It"), {"error": _GEMINI_RATE_LIMIT}],
)

SAMPLES = {"chat": _CHAT, "responses": _RESPONSES, "messages": _MESSAGES, "gemini": _GEMINI}
