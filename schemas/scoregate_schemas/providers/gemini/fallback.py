"""Builds the Gemini response that replaces a failed answer."""

from scoregate_schemas.codec import Body, filter_objects
from scoregate_schemas.providers.gemini.fields import list_spellings

# An allowlist, because grounding metadata, citations and logprobs repeat the answer, and a
# continuation token would resume it.
_KEPT_KEYS = list_spellings("responseId", "modelVersion", "createTime", "usageMetadata")


def build_response(request: Body, response: Body, message: str) -> Body:
    """Gemini has no field for a refusal. If JSON was requested, the SDK's `parsed` is None."""
    content = {"role": "model", "parts": [{"text": message}]}
    candidates = [
        {"content": content, "finishReason": "STOP", "index": index}
        for index in range(len(filter_objects(response.get("candidates"))) or 1)
    ]
    return {"candidates": candidates} | {k: v for k, v in response.items() if k in _KEPT_KEYS}
