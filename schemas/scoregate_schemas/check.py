"""The bodies of the gateway's check routes."""

from typing import Literal

from pydantic import Field

from scoregate_schemas.codec import Body, Record
from scoregate_schemas.decision import Decision
from scoregate_schemas.errors import InputError
from scoregate_schemas.event import Event
from scoregate_schemas.extension import (
    EXTENSION_KEY,
    SUGGESTED_FIELDS,
    get_extension_field,
    validate_keys,
)

CHECK_PATH = "/v1/check"
PORTKEY_PATH = "/v1/check/portkey"

_EVENT_KEYS = frozenset(Event.model_fields)
_SUGGESTED_KEYS = (
    {key: f"request.{EXTENSION_KEY}.{name}" for key, name in SUGGESTED_FIELDS.items()}
    | {EXTENSION_KEY: f"request.{EXTENSION_KEY}"}
    | {key: key for key in _EVENT_KEYS}
    | {"policy_name": "policy"}
)
# Some providers' requests have the other spellings as fields of their own.
_MISPLACED_REQUEST_KEYS = {
    key: name
    for key, name in (SUGGESTED_FIELDS | {"contextDocuments": "context_documents"}).items()
    if key not in ("metadata", "trace", "context", "documents")
}


def validate_event_keys(fields: Body) -> None:
    """Raise `InputError` for a misplaced or misspelt field, which would disable a check."""
    validate_keys("the event", fields, _EVENT_KEYS, _SUGGESTED_KEYS)
    if isinstance(request := fields.get("request"), dict):
        for key, name in _MISPLACED_REQUEST_KEYS.items():
            if key in request and get_extension_field(request, name) is None:
                path = f"request.{EXTENSION_KEY}.{name}"
                raise InputError(f"request has the unknown key {key!r}; use {path!r}")


class CheckReply(Decision):
    """The decision on an exchange. Deliver the provider's response only for the outcome `allow`."""

    response: Body | None = Field(
        None, description="For the outcome `fallback`, the body to deliver: masked, or replaced."
    )


class ErrorDetail(Record):
    code: str
    message: str
    type: str


class ErrorReply(Record):
    error: ErrorDetail


class PortkeyBody(Record):
    body: Body | None = Field(None, alias="json")


class PortkeyRequestBody(PortkeyBody):
    is_streaming_request: bool | None = Field(None, alias="isStreamingRequest")


class PortkeyRequest(Record):
    """The fields of Portkey's webhook call that Scoregate reads."""

    event_type: Literal["beforeRequestHook", "afterRequestHook"] = Field(
        "afterRequestHook", alias="eventType"
    )
    request: PortkeyRequestBody
    response: PortkeyBody = PortkeyBody.model_construct()
    metadata: Body | None = None


class PortkeyTransformation(Record):
    response: PortkeyBody


class PortkeyReply(Record):
    verdict: bool
    data: Body = Field(description="The decision in brief, or `error`. Portkey shows it.")
    transformed_data: PortkeyTransformation | None = Field(
        None, alias="transformedData", description="The masked or fallback response."
    )
