"""Builds the OpenAPI description of the check routes from the record models."""

from pydantic.json_schema import models_json_schema

from scoregate_schemas.check import (
    CHECK_PATH,
    PORTKEY_PATH,
    CheckReply,
    ErrorReply,
    PortkeyReply,
    PortkeyRequest,
)
from scoregate_schemas.codec import Body, Record
from scoregate_schemas.event import Event

_SCHEMA_REFERENCE = "#/components/schemas/{model}"
_ACCESS_ERRORS = {
    "401": "The bearer token is missing or wrong.",
    "403": "The gateway has no token, and the caller may not be a local program.",
}
_CHECK_ERRORS = {
    "400": "The body is not a valid event.",
    "408": "The body arrived too slowly.",
    "413": "The body or the event is too large.",
    "503": "There is no decision to act on, or the gateway is overloaded. Withhold the answer.",
}


def build_openapi_document() -> Body:
    models = (Event, CheckReply, ErrorReply, PortkeyRequest, PortkeyReply)
    _, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMA_REFERENCE
    )
    schemas = definitions["$defs"]
    schemas["Event"]["required"].remove("event_id")  # the gateway generates a missing one
    return {
        "openapi": "3.1.0",
        "info": {"title": "Scoregate check API", "version": "1"},
        "security": [{"bearerToken": []}, {}],
        "paths": {
            CHECK_PATH: _build_operation(
                "checkExchange",
                "Return the decision on a finished exchange with a model.",
                Event,
                CheckReply,
                _ACCESS_ERRORS | _CHECK_ERRORS,
            ),
            PORTKEY_PATH: _build_operation(
                "checkPortkeyExchange",
                "The same, as Portkey's webhook guardrail. A failure is a false verdict.",
                PortkeyRequest,
                PortkeyReply,
                _ACCESS_ERRORS,
            ),
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"bearerToken": {"type": "http", "scheme": "bearer"}},
        },
    }


def _build_operation(
    operation_id: str,
    summary: str,
    request_model: type[Record],
    reply_model: type[Record],
    errors: dict[str, str],
) -> Body:
    responses = {"200": {"description": "The check's result."} | _build_content(reply_model)}
    for status, description in sorted(errors.items()):
        responses[status] = {"description": description} | _build_content(ErrorReply)
    operation = {
        "operationId": operation_id,
        "summary": summary,
        "requestBody": {"required": True} | _build_content(request_model),
        "responses": responses,
    }
    return {"post": operation}


def _build_content(model: type[Record]) -> Body:
    schema = {"$ref": _SCHEMA_REFERENCE.format(model=model.__name__)}
    return {"content": {"application/json": {"schema": schema}}}
