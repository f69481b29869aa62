"""Builds the partial Chat Completions bodies of documented examples and of policy tests."""

from collections.abc import Sequence
from typing import Any

from scoregate_schemas.codec import Body
from scoregate_schemas.extension import EXTENSION_KEY


def build_conversation_request(messages: Sequence[Body]) -> Body:
    return {"messages": messages} if messages else {}


def build_question_request(question: str, **extension_fields: Any) -> Body:
    request = build_conversation_request([{"role": "user", "content": question}])
    return request | _wrap_extension(extension_fields)


def build_tool_request(name: str, parameter_schema: Body) -> Body:
    return {"tools": [{"function": {"name": name, "parameters": parameter_schema}}]}


def build_text_choice(text: str, finish_reason: str | None = None, **extension_fields: Any) -> Body:
    """The choice carries `extension_fields` for the request, so that each example has its own."""
    ending = {"finish_reason": finish_reason} if finish_reason else {}
    return {"message": {"content": text}, **ending, **_wrap_extension(extension_fields)}


def build_logprob_choice(token: str, logprob: float) -> Body:
    return build_text_choice(token) | {"logprobs": {"content": [{"logprob": logprob}]}}


def build_tool_call_choice(name: str, arguments: str = "{}") -> Body:
    return {"message": {"tool_calls": [{"function": {"name": name, "arguments": arguments}}]}}


def _wrap_extension(fields: Body) -> Body:
    return {EXTENSION_KEY: fields} if fields else {}
