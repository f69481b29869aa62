"""Reads LiteLLM's `StandardLoggingPayload`, and rebuilds the request from its fields."""

from scoregate_processor.importer.bodies import decode_json_column
from scoregate_processor.importer.entry import LogEntry, NoAnswerCause, NoAnswerError
from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.errors import InputError
from scoregate_schemas.extension import EXTENSION_KEY

# LiteLLM prefixes an asynchronous call's type with "a". It converts Gemini's request to chat.
_API_BY_CALL_TYPE = {
    prefix + call_type: api
    for prefix in ("", "a")
    for call_type, api in {
        "completion": "chat",
        "responses": "responses",
        "anthropic_messages": "messages",
        "generate_content": "chat",
        "generate_content_stream": "chat",
    }.items()
}
_PASS_THROUGH_CALL_TYPE = "pass_through_endpoint"
_PAYLOAD_ID_KEYS = ("litellm_call_id", "session_id", "trace_id")
_CALLER_ID_KEYS = tuple(
    f"user_api_key_{name}" for name in ("alias", "user_id", "team_id", "team_alias", "org_id")
)
_MAX_METADATA_VALUE_CHARS = 1024


def is_litellm_payload(fields: Body) -> bool:
    return "request" not in fields and ("call_type" in fields or "startTime" in fields)


def read_litellm_payload(payload: Body) -> LogEntry:
    if payload.get("status") == "failure":
        raise NoAnswerError(NoAnswerCause.FAILED_CALL)
    call_type = str(payload.get("call_type") or "completion")
    if call_type not in _API_BY_CALL_TYPE and call_type != _PASS_THROUGH_CALL_TYPE:
        raise NoAnswerError(NoAnswerCause.OTHER_ENDPOINT)
    if not payload.get("messages") or not payload.get("response"):
        raise InputError("the LiteLLM payload has no `messages` or no `response`")
    metadata = _get_object(payload, "metadata")
    caller_metadata = _get_object(metadata, "spend_logs_metadata")
    caller_metadata = caller_metadata | _get_object(metadata, "requester_metadata")
    request, api = _build_request(payload, call_type)
    if extension := _build_extension(payload, request, caller_metadata):
        request[EXTENSION_KEY] = extension
    payload_id = str(payload.get("id"))
    return LogEntry(
        request,
        payload["response"],
        _select_metadata(payload, metadata, caller_metadata),
        payload.get("endTime") or payload.get("startTime"),
        payload_id if "_cache_hit" in payload_id else None,  # it repeats an earlier response's id
        api,
    )


def _build_request(payload: Body, call_type: str) -> tuple[Body, str | None]:
    """The response is often in the chat format even if the request is not, so return its API."""
    messages = payload["messages"]
    if isinstance(messages, str) and messages.startswith("[{"):
        messages = decode_json_column("`messages` field", messages)
    match messages:
        case [{"content": str(body)}] if call_type == _PASS_THROUGH_CALL_TYPE and body[:1] == "{":
            request = decode_json_column("request", body)
            is_anthropic = "system" in request or payload.get("custom_llm_provider") == "anthropic"
            return request, "messages" if is_anthropic else None
    request = {"model": payload.get("model_group") or payload.get("model")}
    request |= _get_object(payload, "model_parameters")
    api = _API_BY_CALL_TYPE.get(call_type, "chat")
    request["input" if api == "responses" else "messages"] = messages
    if api == "messages":
        _restore_anthropic_fields(request)
    return request, api


def _restore_anthropic_fields(request: Body) -> None:
    """LiteLLM logs `system` as a message, and the tools as it has converted them for OpenAI."""
    match request["messages"]:
        case [{"role": "system", "content": system}, *conversation]:
            request |= {"system": system, "messages": conversation}
    for index, tool in enumerate(tools := filter_objects(request.get("tools"))):
        match tool.get("function", tool):
            case {"name": name, "parameters": schema}:
                tools[index] = {"name": name, "input_schema": schema}
    if tools:
        request["tools"] = tools


def _build_extension(payload: Body, request: Body, caller_metadata: Body) -> Body:
    """The proxy does not log `verdictan` at the top of a request, but it does in `metadata`."""
    measured: Body = {}
    match payload:
        case {"startTime": int(start) | float(start), "endTime": int(end) | float(end)}:
            measured["latency_ms"] = round((end - start) * 1000, 3)
    if cost := payload.get("response_cost"):  # 0 for a model whose price LiteLLM lacks
        measured["cost"] = cost
    return (
        measured | _get_object(caller_metadata, EXTENSION_KEY) | _get_object(request, EXTENSION_KEY)
    )


def _select_metadata(payload: Body, metadata: Body, caller_metadata: Body) -> Body:
    """Leave out the rest of the payload, which has headers, addresses and hashes of keys."""
    fields = (
        caller_metadata
        | {key: payload[key] for key in _PAYLOAD_ID_KEYS if payload.get(key)}
        | {key: metadata[key] for key in _CALLER_ID_KEYS if metadata.get(key)}
    )
    if end_user := payload.get("end_user"):
        fields["user"] = end_user
    return {
        key: value
        for key, value in fields.items()
        if isinstance(value, str | int | float) and len(str(value)) <= _MAX_METADATA_VALUE_CHARS
    }


def _get_object(fields: Body, key: str) -> Body:
    return value if isinstance(value := fields.get(key), dict) else {}
