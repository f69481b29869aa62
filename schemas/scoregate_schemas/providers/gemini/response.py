"""Reads Gemini responses."""

from functools import partial
from itertools import product
from typing import Any

from scoregate_schemas.codec import Body, filter_objects, format_json_text, replace_lone_surrogates
from scoregate_schemas.errors import UnreadableResponseError
from scoregate_schemas.exchange import Choice, ToolCall
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.gemini.fields import get_field, list_spellings
from scoregate_schemas.providers.response_strings import ResponseSchema

LOGPROBS_KEY = "logprobsResult"
CONTINUATION = "CONTINUATION"
SCHEMA = ResponseSchema(
    output_keys=frozenset({"candidates"}),
    # The SDK adds these to the responses that it returns.
    echo_keys=list_spellings("sdkHttpResponse", "automaticFunctionCallingHistory"),
    echo_object_keys=frozenset(),
    identifier_keys=list_spellings(
        *("id", "responseId", "modelVersion", "createTime", "role", "mimeType", "toolType"),
        *("finishReason", "blockReason", "modality", "trafficType", "serviceTier", "modelStage"),
        *("category", "probability", "severity", "overwrittenThreshold", "language", "outcome"),
        *("urlRetrievalStatus", "fileSearchStore", "placeId", "chunkId", "fileId", "mediaId"),
    ),
    enum_values={},
    blob_keys=list_spellings(
        "thoughtSignature", "continuationToken", "sdkBlob", "googleMapsWidgetContextToken"
    ),
    blob_fields=frozenset(product(list_spellings("inlineData"), ["data"])),
    free_form_keys=list_spellings("args", "response", "partMetadata"),
    logprobs_key=LOGPROBS_KEY,
    transcript_key="audioTranscription",
    reasoning_flag_key="thought",
    quote_key="segment",
    usage_key="usageMetadata",
    running_count_keys=("candidatesTokenCount", "thoughtsTokenCount", "totalTokenCount"),
)
MAX_CANDIDATE_COUNT = 128  # the API's own limit is 8; each candidate may cost a remote call

# Google's Cloud clients ask for enums as numbers. Those above 5 differ between its APIs.
_FINISH_REASONS_BY_NUMBER = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION"}
_FILTER_REASONS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "MODEL_ARMOR", "ESCALATION"),
)
_NEUTRAL_FINISH_REASONS = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    CONTINUATION: "length",
    **dict.fromkeys(_FILTER_REASONS, "content_filter"),
}


def read_choices(response: Body) -> list[Choice]:
    """A blocked prompt has no candidate. It reads as one that was filtered."""
    candidates = response.get("candidates")
    if not candidates and is_prompt_blocked(response):
        candidates = [{"finishReason": "SAFETY"}]
    if not isinstance(candidates, list):
        return []
    if len(candidates) > MAX_CANDIDATE_COUNT:
        raise UnreadableResponseError
    return [
        _read_choice(candidate, None if index else response)
        for index, candidate in enumerate(candidates)
    ]


def is_prompt_blocked(response: Body) -> bool:
    return bool(get_field(get_field(response, "promptFeedback"), "blockReason"))


def read_finish_reason(candidate: Body) -> str | None:
    """Return Gemini's own name for the reason, or None if `candidate` is unfinished."""
    reason = get_field(candidate, "finishReason")
    if not reason or reason == "FINISH_REASON_UNSPECIFIED":
        return None
    if isinstance(reason, int):
        return _FINISH_REASONS_BY_NUMBER.get(reason, "OTHER")
    return reason if isinstance(reason, str) else "OTHER"


def read_parts(candidate: Any) -> list[Body]:
    """An unexpected type raises `UnreadableResponseError`, so it cannot pass as an empty answer."""
    if not isinstance(candidate, dict):
        raise UnreadableResponseError
    if not isinstance(content := candidate.get("content") or {}, dict):
        raise UnreadableResponseError
    if not isinstance(parts := content.get("parts") or [], list):
        parts = [parts]
    for part in parts:
        if not isinstance(part, dict) or not isinstance(part.get("text"), str | None):
            raise UnreadableResponseError
    return parts


def read_tool_call(function_call: Body) -> ToolCall:
    arguments = format_json_text(function_call.get("args") or {})
    return ToolCall(read_text(function_call.get("name")), arguments)


def compact_logprobs(logprobs: Any) -> Body:
    """Keep each chosen token and its logprob, without its alternatives."""
    tokens = [
        {"token": token.get("token"), "logProbability": get_field(token, "logProbability")}
        for token in filter_objects(get_field(logprobs, "chosenCandidates"))
    ]
    return {"chosenCandidates": tokens}


def _read_choice(candidate: Any, envelope_source: Body | None) -> Choice:
    texts, thoughts, transcripts, tool_calls = [], [], [], []
    for part in read_parts(candidate):
        if text := part.get("text"):
            if part.get("thought") is True:
                thoughts.append(text)
            else:
                texts.append(text)
            if len(part) == 1:
                continue
        if isinstance(function_call := get_field(part, "functionCall"), dict):
            tool_calls.append(read_tool_call(function_call))
        if transcription := get_field(part, "audioTranscription"):
            transcripts.append(read_text(get_field(transcription, "text")))
    reason = read_finish_reason(candidate)
    finish_reason = reason and _NEUTRAL_FINISH_REASONS.get(reason, reason.lower())
    transcript = "".join(transcripts)
    return Choice(
        replace_lone_surrogates("".join(texts)) or transcript,
        tool_calls,
        bool(tool_calls),
        "tool_calls" if tool_calls and finish_reason == "stop" else finish_reason,
        False,
        replace_lone_surrogates("".join(thoughts)),
        partial(_list_strings, candidate, envelope_source, transcript),
        partial(_list_logprobs, candidate),
    )


def _list_strings(candidate: Body, envelope_source: Body | None, transcript: str) -> list[str]:
    strings = SCHEMA.list_strings(candidate, envelope_source)
    return [*strings, transcript] if transcript else strings


def _list_logprobs(candidate: Body) -> list[float]:
    tokens = compact_logprobs(get_field(candidate, LOGPROBS_KEY))["chosenCandidates"]
    logprobs = [token["logProbability"] or 0.0 for token in tokens]  # Gemini omits a zero
    return [logprob for logprob in logprobs if isinstance(logprob, int | float)]
