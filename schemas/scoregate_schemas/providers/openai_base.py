"""What OpenAI's Chat Completions and Responses APIs have in common."""

from typing import Any

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.errors import InputError
from scoregate_schemas.exchange import ToolName
from scoregate_schemas.providers.adapter_base import AdapterBase
from scoregate_schemas.providers.content import read_text
from scoregate_schemas.providers.response_strings import ResponseSchema

COST_PATH = "usage.cost"  # where routers report the price of a call

_USER_KEYS = ("user", "safety_identifier")
_METADATA_KEYS = frozenset({"metadata", *_USER_KEYS})
_SCORED_REQUEST_KEYS = (
    *("model", "messages", "input", "instructions", "tools", "functions"),
    *("response_format", "text", *_USER_KEYS),
)
_ERROR_TYPE_BY_STATUS = {429: "rate_limit_error"} | dict.fromkeys((500, 502, 504), "server_error")

_IDENTIFIER_KEYS = frozenset(
    {
        *("id", "call_id", "item_id", "tool_call_id", "request_id", "response_id", "file_id"),
        *("container_id", "vector_store_id", "approval_request_id", "system_fingerprint"),
        *("type", "object", "role", "finish_reason", "native_finish_reason", "model"),
        *("signature", "thought_signature", "obfuscation"),
    }
)
_ENUM_VALUES = {
    "status": "complete completed incomplete in_progress queued failed searching generating",
    "phase": "commentary final_answer",
    "reason": "max_output_tokens content_filter",
    "service_tier": "auto default flex scale priority standard on_demand provisioned",
    "payer": "developer openai",
    "execution": "server client",
    "severity": "safe low medium high",
    "source_type": "prompt completion",
    "format": "unknown openai-responses-v1 anthropic-claude-v1 google-gemini-v1 xai-responses-v1",
}
# A router names the model's host in `provider`. Policies often ban the names of these companies.
_MODEL_HOSTS = frozenset(
    {
        *("OpenAI", "Azure", "Anthropic", "Google", "Google AI Studio", "Amazon Bedrock"),
        *("Meta", "Mistral", "DeepSeek", "xAI", "Cohere", "Groq", "Together", "Perplexity"),
    }
)


def create_response_schema(output_key: str, echo_keys: tuple[str, ...]) -> ResponseSchema:
    return ResponseSchema(
        output_keys=frozenset({output_key}),
        echo_keys=frozenset({"tools", "tool_choice", *_METADATA_KEYS, *echo_keys}),
        echo_object_keys=frozenset({"text", "reasoning"}),
        identifier_keys=_IDENTIFIER_KEYS,
        enum_values={key: frozenset(values.split()) for key, values in _ENUM_VALUES.items()}
        | {"provider": _MODEL_HOSTS},
        blob_keys=frozenset({"encrypted_content", "partial_image_b64", "b64_json", "file_data"}),
        blob_fields=frozenset(
            {
                *((parent, "data") for parent in ("audio", "reasoning_details", "image", "source")),
                ("image_generation_call", "result"),
                ("response.audio.delta", "delta"),
            }
        ),
        free_form_keys=frozenset({"arguments", "env", "input", "parsed"}),
        logprobs_key="logprobs",
    )


class OpenAIAdapterBase(AdapterBase):
    def validate_request(self, request: Body) -> None:
        if request.get("background"):
            raise InputError("background responses would leave unchecked")

    def select_request_fields(self, fields: Body) -> Body:
        return {key: fields[key] for key in _SCORED_REQUEST_KEYS if key in fields}

    def read_request_metadata(self, request: Body) -> Body:
        if _METADATA_KEYS.isdisjoint(request):
            return {}
        user_ids = {key: request[key] for key in _USER_KEYS if request.get(key)}
        tags = request.get("metadata")
        return user_ids | tags | user_ids if isinstance(tags, dict) else user_ids

    def build_error_body(self, status: int, code: str | int, message: str) -> Body:
        error_type = _ERROR_TYPE_BY_STATUS.get(status, "invalid_request_error")
        return {"error": {"message": message, "type": error_type, "param": None, "code": code}}


def read_tool_definitions(tools: list[Body]) -> dict[ToolName, Any]:
    """Return the parameter schema of each tool, and of each tool in a namespace."""
    definitions = [("", tool) for tool in tools]
    for namespace in tools:
        name = read_text(namespace.get("name"))
        definitions += [(name, tool) for tool in filter_objects(namespace.get("tools"))]
    return {
        ToolName(name, namespace_name): function.get("parameters")
        for namespace_name, tool in definitions
        if isinstance(function := tool.get("function") or tool.get("custom") or tool, dict)
        and (name := read_text(function.get("name")))
    }


def select_logprobs(tokens: Any) -> list[float]:
    logprobs = [token.get("logprob") for token in filter_objects(tokens)]
    return [logprob for logprob in logprobs if isinstance(logprob, int | float)]
